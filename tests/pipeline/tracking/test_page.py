"""The review page in a browser, through to the shards."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from objectplay.core.files import read_csv
from objectplay.pipeline.tracking import page as page_module
from tests.browser import needs_browser, opened
from tests.pipeline.tracking.reviewing import (
    PAGE,
    A,
    B,
    C,
    build,
    card,
    colours,
    draw,
    film,
    hide,
    new_tab,
    press,
    ready,
    save,
    states,
)
from tests.scenes import BLUE, BLUE_BOX, red_box, write_scene
from tests.support import cli, pixels_of, write_boxes

pytestmark = needs_browser
expect.set_options(timeout=60_000)
ODD = '=<img src=x onerror=alert(1)>, "é" <!--<script>/wrong.mp4'
BARE = "video,frame,left,top,width,height"


def videos_in(rows):
    return {row.split(",")[0] for row in rows}


def test_no_edit_destroys_another_even_in_the_next_round_in_another_browser(model, browser):
    film(ODD, A)
    build()
    with opened(PAGE, browser) as page:
        assert page.evaluate("Promise.all([...document.images].map((i) => i.decode()))") == [None] * 2 * 7
        for video in (ODD, A):
            draw(page, video, 2, BLUE_BOX)
            hide(page, video, 3, 1)
        press(card(page, A), "Drop video")
        page.reload()
        save(page)
    assert not any(cell.startswith("=") for row in read_csv(Path("fixes.csv")) for cell in row.values())
    model.shown = 0
    found = build("fixes.csv")
    assert list(found) == [ODD] and list(found[ODD]) == [0, 16, 20, 24] and model.shown == 7
    assert all(np.abs(pixels_of(s)[8:-8, 8:-8] - np.array(BLUE)).max() < 30 for s in found[ODD].values())

    with opened(PAGE, browser) as page:
        assert page.locator("h2").all_text_contents() == [ODD, A]
        press(card(page, A), "Keep video")
        assert states(page, A) == ["", "hidden", "drawn, hidden", "hidden", "", "", ""]
        hide(page, ODD, 0, 6, "Unhide")
        save(page)
    found = build("fixes.csv")
    assert colours(found[A]) == dict.fromkeys([0, 16, 20, 24], "blue") and len(found[ODD]) == 7
    assert (found[ODD][8]["box"], found[ODD][8]["box_source"]) == (BLUE_BOX, "annotated")


def test_every_tab_saves_every_fix(model, browser):
    film(A, B)
    build()
    shutil.copy(PAGE, copy := Path("first.html"))
    os.utime(copy, (1e9, 1e9))
    with opened(PAGE, browser) as old:
        draw(old, A, 2, BLUE_BOX)
        save(old)
        with Path("fixes.csv").open("a") as file:
            file.write(f"{B},toy,toy_b,4,140,130,40,40,annotated\n")  # in a text editor
        hide(old, B, 5, 5)  # and not yet saved
        film(C)
        build("fixes.csv")
        new = new_tab(old)
        assert states(new, B) == ["", "drawn", "", "", "", "hidden", ""]
        press(card(new, C), "Drop video")
        expect(old.locator("#absent")).to_contain_text(C)
        rows = save(new)
        assert videos_in(rows) == {A, B, C} and save(old) == rows == save(new_tab(old, copy))

        new.goto("about:blank")
        old.keyboard.press("Control+z")
        new.go_back()
        expect(ready(new).locator("#redo")).to_be_enabled()
        assert videos_in(rows := save(new)) == {A, B}

        build("fixes.csv", S=[f"profiles.toybox.exclude=[{A}]"])
        new.reload()
        assert sorted(save(new)) == sorted(rows)

        write_scene(Path("others/d.mp4"), count=5)
        cli("track", "others", "--out=boxes.csv")
        assert save(new_tab(old, Path("boxes.html"))) == []


def test_the_page_itself_keeps_the_fixes_of_videos_that_it_lacks(model, browser):
    film(A, B, count=5)
    rows = [f"{A},toy,toy_a,4,140,130,40,40,hidden", f"{C},toy,toy_c,0,,,,,dropped"]
    write_boxes(Path("fixes.csv"), zip(rows), "video,class,object,frame,left,top,width,height,box_source")
    build("fixes.csv", S=[f"profiles.toybox.exclude=[{A}]"])
    with opened(PAGE, browser) as page:
        assert save(page) == rows


def test_a_file_of_the_earlier_page_keeps_its_meaning(model, browser):
    film(A, B)
    hidden, ended = ",,,,annotated", ",,,,tracked"
    of_a = {0: hidden, 4: "140,130,40,40,annotated", 8: hidden, 12: hidden, 16: ended, 24: hidden}
    rows = [f"{A},toy,toy_a,{frame},{rest}" for frame, rest in of_a.items()]
    rows += [f"{B},toy,toy_b,{frame},{hidden}" for frame in range(0, 25, 4)]
    write_boxes(Path("fixes.csv"), zip(rows), "video,class,object,frame,left,top,width,height,box_source")
    found = build("fixes.csv")
    assert list(found) == [A] and colours(found[A]) == dict.fromkeys([4, 16, 20], "blue")
    with opened(PAGE, browser) as page:
        assert save(page) == rows
        press(card(page, B), "Keep video")
        assert states(page, B) == [""] * 7


def test_the_page_says_which_boxes_count_and_one_can_replace_the_others(model, browser):
    film(A)
    rows = [(A, 1, *red_box(1), "annotated"), (A, 24, *red_box(24), "tracked")]
    build(given := write_boxes(Path("given.csv"), rows, f"{BARE},box_source"))
    with opened(PAGE, browser) as page:
        draw(page, A, 4, BLUE_BOX)
        expect(card(page, A)).to_contain_text("3 boxes count")
        press(card(page, A).locator(".prompt", has_text="1.0 s"), "Use only this box")
        expect(card(page, A)).to_contain_text("1 box counts. The next build tracks this video again.")
        save(page)
    assert set(colours(build(given, "fixes.csv")[A]).values()) == {"blue"}


def test_one_click_makes_a_candidate_the_object(candidates, browser, monkeypatch):
    monkeypatch.setattr(page_module, "LEVELS", {2000: (3, 96)})  # whose frames are not the candidates'
    film(A, hidden=range(16, 25)), film(B), film(C, hidden=range(25))
    build()
    with opened(PAGE, browser) as page:
        assert page.locator("h2").all_text_contents() == [C, B, A]
        expect(card(page, B)).to_contain_text("Another thing may be the object")
        offers = card(page, B).locator(".candidate")
        picture, box = (offers.first.locator(part).bounding_box() for part in ("img", ".box"))
        assert (box["x"] - picture["x"]) / picture["width"] == pytest.approx(140 / 192, abs=0.01)
        pictures = card(page, B).get_by_title("Frame 8").locator("img"), offers.first.locator("img")
        assert len({image.get_attribute("src") for image in pictures}) == 1
        draw(page, B, 0, red_box(0))
        offers.first.click()
        offers.last.click()
        page.keyboard.press("Control+z")
        assert save(page) == [f"{B},toy,toy_b,0,,,,,tracked", f"{B},toy,toy_b,8,140,130,40,40,annotated"]

        # Where nothing was found, the picture to draw on is in full light.
        card(page, C).locator(".tile").first.click()
        for image in (page.locator("#large img"), card(page, C).locator("img").first):
            expect(image).to_have_css("opacity", "1")
    assert set(colours(build("fixes.csv")[B]).values()) == {"blue"}


def test_a_tile_stands_for_its_stretch(model, browser, monkeypatch):
    monkeypatch.setattr(page_module, "LEVELS", {2000: (3, 96)})
    film(A, count=49)
    build(given := write_boxes(Path("given.csv"), [(A, frame, "", "", "", "") for frame in (4, 8)], BARE))
    with opened(PAGE, browser) as page:
        assert states(page, A) == ["partly hidden", "", ""]
        hide(page, A, 1, 2)
        for tile in (0, 2):
            hide(page, A, tile, tile, "Unhide")
        assert states(page, A) == ["", "hidden", ""]
        save(page)
    assert list(build(given, "fixes.csv")[A]) == [0, 4, 8, 12, 40, 44, 48]


def test_a_clicked_tile_stays_in_view(model, browser):
    film(A, count=380)
    cli("track", "videos", "--out=boxes.csv")
    on_top = "(e) => { const r = e.getBoundingClientRect(); return e.contains(document.elementFromPoint(r.x + 9, r.bottom - 9)) }"  # noqa: E501
    with opened(Path("boxes.html"), browser, height=700) as page:
        tiles = ready(page).locator(".tile")
        before = tiles.first.bounding_box()
        tiles.first.click()
        assert tiles.first.bounding_box() == before
        for width in (1400, 390):
            page.set_viewport_size({"width": width, "height": 700})
            for tile in (tiles.first, tiles.nth(40), tiles.last):
                press(page, "Close")
                tile.evaluate("(e) => e.scrollIntoView({block: 'end'})")
                tile.click()
                assert tile.evaluate(on_top) and page.locator("#large .frame").evaluate(on_top)
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_without_storage_edits_outlast_a_reload(model, browser):
    film(A, count=5)
    build()
    with opened(PAGE, browser) as page:
        page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw Error() }})")
        page.reload()
        press(page, "Drop video")
        page.reload()
        assert videos_in(save(page)) == {A} and page.locator("#warning").is_visible()
        page.keyboard.press("Control+z")
        assert save(page) == []
    assert len(build("fixes.csv")[A]) == 2


def test_many_videos_are_shown_a_page_at_a_time(model, browser):
    one = write_scene(Path("one.mp4"), count=5)
    Path("videos").mkdir()
    for number in range(70):
        os.link(one, f"videos/{number:03}.mp4")
    cli("track", "videos", "--out", "boxes.csv")
    with opened(Path("boxes.html"), browser) as page:
        press(page, "Next")
        assert page.locator("h2").all_text_contents() == [f"{number:03}.mp4" for number in range(20, 40)]
        page.get_by_label("Find a video").fill("067")
        press(page, "Drop video")
        assert save(page) == ["067.mp4,067,0,,,,,dropped"]
        page.get_by_label("Find a video").fill("")
        press(page.locator("header"), "Undo")
        expect(card(page, "067.mp4").get_by_text("Drop video")).to_be_in_viewport()
