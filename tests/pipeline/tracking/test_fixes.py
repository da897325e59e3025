"""What the other commands make of fixes.csv."""

from pathlib import Path

import numpy as np
import pytest

from objectplay.core.errors import UserError
from tests.clips import ffmpeg_frames
from tests.pipeline.tracking.reviewing import A, B, C, build, colours, film
from tests.scenes import BLUE_BOX, red_box
from tests.support import ROOT, cli, read_samples, write_boxes

HEADER = "video,frame,left,top,width,height,box_source"
EMPTY = ("",) * 4


def test_the_fixes_of_deleted_videos_are_passed_over(model, capsys):
    film(A, count=5)
    rows = [(B, 0, *EMPTY, "annotated"), (B, 4, *EMPTY, "annotated"), (C, 0, *BLUE_BOX, "annotated")]
    assert list(build(write_boxes(Path("fixes.csv"), rows, HEADER))) == [A]
    assert f"not in videos: {B}, {C}." in capsys.readouterr().err
    with pytest.raises(UserError, match=r"no such video \(named in given\.csv"):
        build(write_boxes(Path("given.csv"), [(C, 0, *BLUE_BOX, "tracked")], HEADER), "fixes.csv")


def test_a_box_that_is_left_out_gives_no_sample(model):
    film(A, B, count=13)
    rows = [(A, 0, *BLUE_BOX, "annotated"), (A, 4, *BLUE_BOX, "hidden"), (A, 12, *BLUE_BOX, "hidden")]
    fixes = write_boxes(
        Path("renamed.csv"), [*rows, (B, 4, *BLUE_BOX, "dropped"), (C, 0, *BLUE_BOX, "dropped")], HEADER
    )
    given = write_boxes(Path("given.csv"), [(B, 0, *red_box(0), "tracked")], HEADER)
    assert {video: colours(samples) for video, samples in build(given, fixes).items()} == {A: {0: "blue"}}
    cli("build", "videos", "--boxes", write_boxes(fixes, rows, HEADER), "--out=plain")
    assert [sample["frame"] for sample in read_samples(Path("plain/3fps"))] == [0]


def test_the_manuals_preview_line_shows_the_corrected_boxes(model, capsys):
    film("toy/red.mp4", count=13)
    write_boxes(Path("fixes.csv"), [("red.mp4", 4, *BLUE_BOX, "annotated")], HEADER)
    lines = (ROOT / "docs/tracking.md").read_text().replace("~/", "").splitlines()
    for line in lines:
        if line.startswith(("    objectplay build", "    objectplay preview")):
            cli(*line.partition("#")[0].split()[1:])
    frames, _ = ffmpeg_frames(Path("preview/red.boxes.mp4"))
    above_the_red_square = frames[8][40 * 5 - 4 : 40 * 5 - 1, 250]
    above_the_blue_square = frames[8][130 * 5 - 4 : 130 * 5 + 1, 800]
    assert np.ptp(above_the_red_square[0]) < 30 and above_the_blue_square.max(axis=0)[[0, 2]].min() > 190
    assert "not those" not in capsys.readouterr().err
    cli("preview", "shards", "--videos=videos", "--boxes=auto", "--video=red.mp4")
    assert "The clip's boxes are not those that shards was built with" in capsys.readouterr().err
