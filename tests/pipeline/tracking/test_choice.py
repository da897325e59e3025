"""What happens where the search's choice is close, and with photographs, around a stand-in for the model."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from objectplay.core.files import read_csv
from objectplay.pipeline.tracking.candidates import runners_up
from objectplay.pipeline.tracking.things import Found
from tests.browser import opened
from tests.pipeline.tracking.reviewing import ready, save
from tests.scenes import BLUE, BLUE_BOX, RED, red_box, write_scene
from tests.support import cli, read_samples

OF_RED, OF_BLUE, OF_PART = np.eye(3)


def search_with(monkeypatch, scores_by_grey):
    """Red's and blue's scores, by the background of a video or photograph."""

    def search(model, pictures, count, in_sequence):
        picture, found = pictures(0), []
        scores = scores_by_grey[min(scores_by_grey, key=lambda grey: abs(grey - int(picture[0, 0, 0])))]
        for colour, score, features in zip((RED, BLUE), scores, (OF_RED, OF_BLUE), strict=True):
            box = cv2.boundingRect((np.abs(picture.astype(int) - colour).max(axis=2) < 40).view(np.uint8))
            found.append(Found(0, np.divide(box, len(picture)), score, features))
        return sorted(found, key=lambda one: -one.score)

    monkeypatch.setattr("objectplay.pipeline.tracking.follow.search", search)


def test_runners_up_are_close_apart_from_the_object_and_from_each_other():
    here, part, there = np.array([[0, 0, 0.4, 0.4], [0.1, 0.1, 0.1, 0.1], [0.6, 0.6, 0.2, 0.2]])
    rows = [(0, here, 9, OF_RED), (0, part, 8, OF_PART), (0, there, 7, OF_BLUE), (1, there, 6, OF_BLUE)]
    found = [Found(*row) for row in (*rows, (1, there, 4, OF_PART))]
    assert [one.score for one in runners_up(found, [here, here])] == [7]


@pytest.mark.parametrize(("other", "first_box"), [("one", BLUE_BOX), ("two", red_box(0))])
def test_only_the_same_objects_other_videos_settle_a_close_choice(
    model, monkeypatch, capsys, other, first_box
):
    write_scene(Path("videos/toy/one/close.mp4"), count=13, grey=90)
    write_scene(Path(f"videos/toy/{other}/plain.mp4"), count=13, grey=150)
    search_with(monkeypatch, {90: (10, 9), 150: (1, 10)})
    cli("track", "videos", "--out", "boxes.csv")
    row = read_csv(Path("boxes.csv"))[0]
    assert np.allclose([float(row[side]) for side in ("left", "top", "width", "height")], first_box, atol=1)
    assert (
        "1 of 2 videos needs a look.\n  Another thing may be the object in toy/one/close.mp4."
        in capsys.readouterr().err
    )


def photographs():
    """Of three shapes. The last lacks the red square."""
    Path("things/toy").mkdir(parents=True)
    for number, (width, height) in enumerate([(384, 192), (192, 384), (240, 192)]):
        picture = np.full((height, width, 3), 128, np.uint8)
        cv2.rectangle(picture, BLUE_BOX, BLUE, -1)
        if number < 2:
            cv2.rectangle(picture, [16, 32, 64, 96], RED, -1)
        cv2.imwrite(f"things/toy/{number}.png", picture)


def build(*fixes):
    cli("build", "things", "--out=shards", "--boxes=auto", *fixes, S=["task=objects"])
    return read_samples(Path("shards/3fps"))


def test_the_object_is_found_in_each_photograph_and_one_without_it_is_used_whole(model, monkeypatch):
    photographs()
    search_with(monkeypatch, {128: (10, 1)})
    samples = build()
    assert [sample["box_source"] for sample in samples] == ["tracked", "tracked", "whole"]
    assert np.allclose(
        [sample["box"] for sample in samples], [[16, 32, 64, 96]] * 2 + [[24, 0, 192, 192]], atol=2
    )


def test_doubtful_photographs_stay_whole_until_a_candidate_is_clicked(model, monkeypatch, browser):
    photographs()
    search_with(monkeypatch, {128: (10, 9)})
    assert {sample["box_source"] for sample in build()} == {"whole"}
    with opened(Path("shards.boxes.html"), browser) as page:
        shapes = [frame.bounding_box() for frame in page.locator(".tile .frame").all()]
        assert np.allclose([one["width"] / one["height"] for one in shapes], [2, 0.5, 1.25], atol=0.02)
        ready(page).locator(".candidate").nth(1).click()
        save(page)
    assert np.allclose([sample["box"] for sample in build("--boxes=fixes.csv")], BLUE_BOX, atol=3)
