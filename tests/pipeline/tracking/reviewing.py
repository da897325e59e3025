"""Using the review page as a person does."""

from pathlib import Path

import numpy as np

from tests.scenes import write_scene
from tests.support import cli, read_samples

PAGE = Path("shards.boxes.html")
A, B, C = (f"toy/{name}.mp4" for name in "abc")


def film(*names, count=25, **options):
    for name in names:
        write_scene(Path("videos", name), count, grey=100 + sum(name.encode()) % 50, **options)


def build(*files, S=()):
    """Each video's samples, by frame."""
    boxes = (f"--boxes={file}" for file in ("auto", *files))
    cli("build", "videos", *boxes, "--out=shards", "--workers=1", S=["crops.rates=[3]", "pairs.fps=3", *S])
    samples = read_samples(Path("shards/3fps"))
    return {v: {s["frame"]: s for s in samples if s["video"] == v} for v in {s["video"] for s in samples}}


def colours(samples):
    return {frame: "blue" if sample["box"][1] > 100 else "red" for frame, sample in samples.items()}


def ready(page):
    page.locator("#save:enabled").wait_for()
    return page


def new_tab(page, path=PAGE):
    tab = page.context.new_page()
    tab.goto(path.absolute().as_uri())
    return ready(tab)


def card(page, video):
    return page.locator("section").filter(has=page.get_by_text(video, exact=True))


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def states(page, video):
    return card(page, video).locator(".state").all_text_contents()


def draw(page, video, tile, box):
    card(page, video).locator(".tile").nth(tile).click()
    drag(page, box)


def drag(page, box):
    area, (left, top, width, height) = page.locator("#large .frame").bounding_box(), np.divide(box, 192)
    page.mouse.move(area["x"] + (left + width) * area["width"], area["y"] + (top + height) * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + left * area["width"], area["y"] + top * area["height"])
    page.mouse.up()


def hide(page, video, first, last, button="Mark as hidden"):
    card(page, video).locator(".tile").nth(first).click()
    card(page, video).locator(".tile").nth(last).click(modifiers=["Shift"])
    press(page, button)


def save(page):
    """The rows of fixes.csv."""
    with page.expect_download() as download:
        press(page, "Save fixes.csv")
    download.value.save_as(download.value.suggested_filename)
    return Path("fixes.csv").read_text("utf-8").splitlines()[1:]
