"""The review page in a browser, through to the shards."""

import os
from pathlib import Path

import numpy as np

from tests.browser import needs_browser, opened
from tests.scenes import BLUE, BLUE_BOX, write_scene
from tests.support import cli, pixels_of, read_samples

pytestmark = needs_browser
ODD = '=<img src=x onerror=alert(1)>, "é" <!--<script>'


def card(page, video):
    return page.locator("section").filter(has=page.get_by_text(video, exact=True))


def drag(page, frame, box):
    area, (left, top, width, height) = frame.bounding_box(), np.divide(box, 192)
    page.mouse.move(area["x"] + (left + width) * area["width"], area["y"] + (top + height) * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + left * area["width"], area["y"] + top * area["height"], steps=2)
    page.mouse.up()


def hide(of_video, first, last):
    of_video.locator(".tile").nth(first).click()
    of_video.locator(".tile").nth(last).click(modifiers=["Shift"])
    of_video.get_by_text("Mark as hidden").click()


def save_and_build(page):
    with page.expect_download() as download:
        page.get_by_text("Save fixes.csv", exact=True).click()
    download.value.save_as(download.value.suggested_filename)
    cli("build", "videos", "--boxes", "auto", "--boxes", "fixes.csv", "--out", "shards")
    samples = read_samples(Path("shards/3fps"))
    return {name: [s for s in samples if s["video"] == name] for name in {s["video"] for s in samples}}


def test_fixes_reach_the_crops_and_outlast_a_reload_and_a_second_round(model):
    names = [
        f"{ODD}/wrong.mp4",
        "toy/covered.mp4",
        "toy/bad.mp4",
        "toy/good.mp4",
        "toy/zero.mp4",
        "toy/lost.mp4",
    ]
    hidden = {"toy/zero.mp4": range(49), "toy/lost.mp4": range(30, 49)}
    for number, name in enumerate(names):
        write_scene(Path("videos", name), hidden=hidden.get(name, ()), grey=100 + number)
    cli("build", "videos", "--boxes", "auto", "--out", "shards")
    with opened(Path("shards.boxes.html")) as page:
        titles = page.locator("h2").all_text_contents()
        assert titles[:2] == ["toy/zero.mp4", "toy/lost.mp4"] and sorted(titles) == sorted(names)
        assert page.evaluate("Promise.all([...document.images].map((i) => i.decode()))") == [None] * 6 * 13
        card(page, names[0]).locator(".tile").nth(5).click()
        drag(page, card(page, names[0]).locator(".large .frame"), BLUE_BOX)
        hide(card(page, names[1]), 1, 3)
        hide(card(page, names[1]), 10, 8)
        card(page, names[2]).get_by_text("Drop video").click()
        card(page, names[3]).get_by_text("Drop video").click()
        card(page, names[3]).get_by_text("Undo my edits").click()
        page.reload()
        model.shown = 0
        found = save_and_build(page)
        assert np.abs(np.subtract([s["box"] for s in found[names[0]]], BLUE_BOX)).max() <= 1
        assert all(np.abs(pixels_of(s)[8:-8, 8:-8] - np.array(BLUE)).max() < 30 for s in found[names[0]])
        assert [s["step"] for s in found[names[0]] if s["box_source"] == "annotated"] == [5]
        assert [s["step"] for s in found[names[1]]] == [0, 4, 5, 6, 7, 11, 12]
        assert names[2] not in found and len(found[names[3]]) == 13 and model.shown == 13

        page.evaluate("localStorage.clear()")  # as in another browser
        page.reload()
        assert page.locator("h2").last.text_content() == names[2]
        card(page, names[2]).get_by_text("Keep video").click()
        again = save_and_build(page)
        assert len(again.pop(names[2])) == 13 and again == found and model.shown == 13


def test_a_thousand_videos_are_shown_a_page_at_a_time(model):
    one = write_scene(Path("one.mp4"), count=5)
    Path("videos").mkdir()
    for number in range(1000):
        os.link(one, f"videos/{number:03}.mp4")
    cli("track", "videos", "--out", "boxes.csv")
    with opened(Path("boxes.html")) as page:
        page.get_by_text("Next").click()
        assert page.locator("h2").all_text_contents() == [f"{number:03}.mp4" for number in range(20, 40)]
        page.get_by_label("Find a video").fill("987")
        page.get_by_text("Drop video").click()
        page.wait_for_function("() => storageOpen")
        page, before = page.context.new_page(), page
        page.goto(before.url)
        with page.expect_download() as download:
            page.get_by_text("Save fixes.csv", exact=True).click()
        assert download.value.path().read_text().splitlines()[1:] == [
            f"987.mp4,987,{frame},,,,,annotated" for frame in (0, 4)
        ]
