"""`auto` and `track`, around a stand-in for the model."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from objectplay.core.errors import UserError
from objectplay.core.files import read_csv
from tests.scenes import BLUE_BOX, red_box, write_scene
from tests.support import cli, overrides, read_json, read_samples, shell, tree, without_masks, write_boxes

BARE = "video,frame,left,top,width,height"
EMPTY = ("",) * 4


@pytest.fixture
def videos(model):
    write_scene(Path("videos/toy/one/a.mp4"), hidden=range(18, 27))
    write_scene(Path("videos/toy/two.mp4"), grey=100)


def auto(*files, out="shards", rate=3, S=()):
    cli("build", "videos", "--out", out, *(f"--boxes={file}" for file in ("auto", *files)), S=S)
    return without_masks(read_samples(Path(out, f"{rate}fps")))


def of(samples, name):
    return {sample["frame"]: sample for sample in samples if sample["object"] == name}


def test_found_and_followed_both_ways_with_no_sample_while_hidden(videos):
    samples = auto(rate=12, S=["crops.rates=[1,12]"])
    one = of(samples, "toy_one")
    assert list(one) == [*range(17), *range(28, 49)] and len(of(samples, "toy_two")) == 49
    assert all(np.abs(np.subtract(s["box"], red_box(frame))).max() < 1.5 for frame, s in one.items())
    assert {(s["class"], s["box_source"]) for s in samples} == {("toy", "tracked")}
    assert "87 of these crops are model-labelled" in Path("shards/12fps/README.md").read_text()


def test_a_given_box_names_the_object_and_is_kept(videos):
    loose = [135.5, 125, 50, 50]
    two = of(auto(write_boxes(Path("given.csv"), [("two.mp4", 20, *loose)], BARE)), "toy_two")
    assert (two[20]["box"], two.pop(20)["box_source"]) == (loose, "annotated")
    assert len(two) == 12 and all(np.allclose(s["box"], BLUE_BOX, atol=1) for s in two.values())


def test_each_frame_follows_the_nearest_box_and_a_later_file_wins(videos):
    first = write_boxes(Path("1.csv"), [("two.mp4", 8, *red_box(8)), ("two.mp4", 40, *red_box(40))], BARE)
    two = of(auto(first, write_boxes(Path("2.csv"), [("two.mp4", 40, *BLUE_BOX)], BARE)), "toy_two")
    assert [frame for frame, sample in two.items() if sample["box"][1] > 100] == [28, 32, 36, 40, 44, 48]


def test_several_objects_in_one_video(videos):
    rows = [("toy/two.mp4", "toy", "red", 0, *red_box(0)), ("toy/two.mp4", "toy", "blue", 0, *BLUE_BOX)]
    samples = auto(write_boxes(Path("given.csv"), rows))
    assert np.allclose(of(samples, "toy_red")[48]["box"], red_box(48), atol=1)
    assert np.allclose(of(samples, "toy_blue")[48]["box"], BLUE_BOX, atol=1) and not of(samples, "toy_two")


def test_hidden_stretches_and_dropped_videos_track_nothing(videos, model):
    auto()
    shown = model.shown
    rows = [("two.mp4", frame, *EMPTY, "tracked" * (frame == 17)) for frame in (6, 16, 17, 36, 44)]
    rows += [("a.mp4", frame, *EMPTY, "") for frame in (0, 48)]
    samples = auto(write_boxes(Path("fixes.csv"), rows, f"{BARE},Box Source"))
    assert [sample["frame"] for sample in samples] == [0, 4, 20, 24, 28, 32, 48]
    assert model.shown == shown and read_json(Path("shards/3fps/index.json"))["nothing_found"] == []


def test_only_what_is_new_is_tracked(videos, model, capsys):
    auto()
    Path("videos/toy").rename("videos/thing")
    auto(S=["crops.size=32", "crops.rates=[2,3]"], out="elsewhere")
    cli("track", "videos", "--out", "boxes.csv")
    assert model.shown == 26
    write_scene(Path("videos/thing/three.mp4"), grey=90)
    auto(write_boxes(Path("fixes.csv"), [("two.mp4", 0, *BLUE_BOX)], BARE))
    assert model.shown == 52 and "Tracking 2 of 3 videos" in capsys.readouterr().err


def test_an_interrupted_run_keeps_what_it_finished(videos, model, monkeypatch):
    follow = model.follow

    def once(*arguments, **options):
        if model.shown:
            raise KeyboardInterrupt
        return follow(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(model, "follow", once)
        cli("track", "videos", "--out", "boxes.csv", "--workers", 1)
    assert not Path("boxes.csv").exists()
    cli("track", "videos", "--out", "boxes.csv")
    assert model.shown == 26 and len(read_csv(Path("boxes.csv"))) == 26


def test_a_video_with_nothing_in_it_is_named_and_counted(videos, capsys):
    write_scene(Path("videos/toy/bare.mp4"), hidden=range(49))
    assert {sample["object"] for sample in auto()} == {"toy_one", "toy_two"}
    last = capsys.readouterr().err.splitlines()[-3:-1]
    assert last == ["1 of 3 videos needs a look.", "  Nothing was found in toy/bare.mp4."]
    assert read_json(Path("shards/3fps/index.json"))["nothing_found"] == ["toy/bare.mp4"]


@pytest.mark.parametrize("folder", ["toy", "=1+1", '-a, "b"'])
def test_the_table_builds_the_same_shards(videos, folder):
    Path("videos/toy").rename(Path("videos", folder))
    cli("track", "videos", "--out", "boxes.csv")
    assert not any(row["class"].startswith(("=", "-")) for row in read_csv(Path("boxes.csv")))
    cli("build", "videos", "--boxes", "boxes.csv", "--out", "of_table")
    assert read_samples(Path("of_table/3fps")) == auto() == auto("boxes.csv", out="both")
    assert "model-labelled" in Path("of_table/3fps/README.md").read_text()


def test_no_file_of_the_users_is_replaced(videos):
    cli("track", "videos", "--out", "boxes.csv")
    cli("track", "videos", "--out", "boxes.csv")
    Path("boxes.csv").write_text(edited := Path("boxes.csv").read_text().replace("40", "41"))
    with pytest.raises(UserError, match="has changed since"):
        cli("track", "videos", "--out", "boxes.csv")
    with pytest.raises(UserError, match="one of the box files"):
        cli("track", "videos", "--out", "boxes.csv", "--boxes", "boxes.csv")
    Path("boxes.html").write_text("mine")
    with pytest.raises(UserError, match=r"boxes\.html is in the way"):
        cli("track", "videos", "--out", "other.csv")
    assert (Path("boxes.csv").read_text(), Path("boxes.html").read_text()) == (edited, "mine")


def test_a_build_without_tracking_leaves_no_page_and_no_model_label(videos):
    auto()
    for out in ("shards", "clean"):
        cli("build", "videos", "--boxes", "whole", "--out", out)
    assert tree(Path("shards")) == tree(Path("clean"))
    assert "model-labelled" not in Path("shards/3fps/README.md").read_text()


def test_preview_draws_tracked_boxes(videos, model):
    cli("preview", "--videos", "videos", "--boxes", "auto", "--video", "two.mp4")
    assert Path("preview/two.boxes.mp4").exists() and model.shown == 13


def test_without_the_extra(videos):
    blocked = "import sys; sys.modules.update(torch=None, transformers=None); import objectplay.__main__"
    command = [sys.executable, "-c", blocked, "build", "videos", "--out", "shards", *overrides()]
    assert "[track]" in shell(*command, "--boxes", "auto", fails=True)
    shell(*command, "--boxes", "whole")
    shutil.rmtree("shards")
    assert auto() and "Tracking 0 of 2" in shell(*command, "--boxes", "auto")


def test_the_shards_folder_holds_no_whole_frame(videos):
    cli("build", "videos", "--boxes", "auto", "--out", "shards")
    assert sorted(path.name for path in Path("shards").iterdir()) == ["1fps", "3fps"]
    assert "objectplay review" in Path("shards.boxes.html").read_text()


@pytest.mark.parametrize(
    ("name", "column", "cell"), [("fixes.csv", "", ()), ("a.csv", ",box_source", ["annotated"])]
)
def test_a_fix_corrects_boxes_and_names_nothing(model, name, column, cell):
    for number, video in enumerate(["red-a", "red-b", "blue-a"]):
        write_scene(Path(f"videos/mug/{video}.mp4"), count=13, grey=100 + number)
    header = "video,class,object,frame,left,top,width,height" + column
    write_boxes(Path(name), [("mug/red-b.mp4", "mug", "mug_red-b", 0, *red_box(0), *cell)], header)
    cli("build", "videos", "--boxes=auto", "--boxes", name, "--layout={class}/{object}-*", "--out=shards")
    samples = read_samples(Path("shards/3fps"))
    assert {sample["object"] for sample in samples} == {"mug_red", "mug_blue"}
    assert [sample["video"] for sample in samples if sample["box_source"] == "annotated"] == ["mug/red-b.mp4"]


def test_a_fix_of_the_only_video_that_no_box_file_names(model):
    for number, name in enumerate("ab"):
        write_scene(Path(f"videos/{name}.mp4"), count=13, grey=100 + number)
    write_boxes(Path("prefixes.csv"), [("a.mp4", "mug", "red", 0, *red_box(0))])
    write_boxes(Path("fixes.csv"), [(f"{n}.mp4", "old", n, 4, *red_box(4)) for n in "ab"])
    cli("build", "videos", "--boxes=auto", "--boxes=prefixes.csv", "--boxes=fixes.csv", "--out=shards")
    assert {sample["object"] for sample in read_samples(Path("shards/3fps"))} == {"mug_red", "b_b"}
