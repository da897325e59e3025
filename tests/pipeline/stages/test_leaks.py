"""No object is in both splits, and none changes sides unnoticed."""

import re
import shutil

import pytest

from objectplay.core.errors import UserError
from tests.clips import PANEL, make_clip, run_ffmpeg
from tests.support import HEADER, build, cli, read_samples


def rows_of(objects):
    return [(f"{n}.mp4", "toy", name, frame, *PANEL) for n, name in enumerate(objects) for frame in (0, 2)]


def make_videos(folder, count):
    for number in range(count):
        make_clip(folder / f"videos/{number}.mp4", 3, seed=number)


def sides(shards):
    return {sample["object"]: sample["split"] for sample in read_samples(shards / "1fps")}


@pytest.mark.parametrize("how", ["copy", "link", "retagged"])
def test_one_video_under_two_objects_is_refused_where_it_crosses_the_split(tmp_path, how):
    first, second = make_clip(tmp_path / "videos/0.mp4", 3), tmp_path / "videos/1.mp4"
    if how == "retagged":
        run_ffmpeg("-i", first, "-c", "copy", "-metadata", "title=another", "-f", "mov", second)
    else:
        shutil.copy(first, second) if how == "copy" else second.symlink_to(first)
    with pytest.raises(UserError, match=r"0\.mp4 \(toy_a.*1\.mp4 \(toy_b.*same video"):
        build(tmp_path, rows_of("ab"))
    both_train = [(*row, "train") for row in rows_of("ab")]
    assert set(sides(build(tmp_path, both_train, f"{HEADER},split"))) == {"toy_a", "toy_b"}


@pytest.mark.parametrize(
    "names",
    [("1", "1.0"), ("1", "01"), ("toy_007", "7"), ("cup 2", "cup  02"), ("1", '"1,00"'), ("1", "\uff11")],
)
def test_two_spellings_of_one_object_are_refused_with_both_rows(tmp_path, names):
    make_videos(tmp_path, 2)
    with pytest.raises(UserError, match=r"row 4: object .* is spelt .* in .*row 2"):
        build(tmp_path, rows_of(names))


def test_numbers_that_differ_are_different_objects(tmp_path):
    names = ["1", "10", "100", "1.1", "1.01", "0", "1.0.1", "101"]
    make_videos(tmp_path, len(names))
    assert len(sides(build(tmp_path, rows_of(names)))) == len(names)


def test_excluding_moves_no_other_object_and_adding_names_the_one_that_moves(tmp_path, capsys):
    make_videos(tmp_path, 6)
    third = ["split.test_fraction=0.3"]
    everything = sides(build(tmp_path, rows_of(range(6)), S=third))
    for number in range(6):
        rest = {name: side for name, side in everything.items() if name != f"toy_{number}"}
        assert sides(build(tmp_path, S=[*third, f"profiles.toybox.exclude={number}.mp4"])) == rest
    assert "is now" not in capsys.readouterr().err

    added = next(name for name, side in everything.items() if side == "test")
    before = sides(build(tmp_path, [row for row in rows_of(range(6)) if f"toy_{row[2]}" != added], S=third))
    (moved,) = [name for name in before if before[name] != everything[name]]
    capsys.readouterr()
    build(tmp_path, rows_of(range(6)), S=third)
    said = capsys.readouterr().err
    assert f"{moved} is now train" in said and "add a split column" in said


def build_with_splits(folder, **splits):
    rows = [(f"{name}.mp4", "toy", name, f, *PANEL, side) for name, side in splits.items() for f in (0, 2)]
    return build(folder, rows, f"{HEADER},split")


@pytest.mark.parametrize("cut", [("-ss", 1, "-t", 1.5), ("-ss", 1.2), ("-t", 0.4)])
def test_a_clip_cut_from_a_training_video_is_refused_as_a_test_object(tmp_path, cut):
    whole = make_clip(tmp_path / "videos/a.mp4", 120, fps=30, g=30)
    run_ffmpeg(*cut, "-i", whole, "-c", "copy", whole.with_stem("b"))
    with pytest.raises(UserError, match=r"a\.mp4 \(toy_a, train\) and b\.mp4 \(toy_b, test\).*share a part"):
        build_with_splits(tmp_path, a="train", b="test")
    build_with_splits(tmp_path, a="train", b="train")


def test_videos_that_only_open_with_one_title_may_lie_in_both_splits(tmp_path):
    for name, seed in (("title", 0), ("1", 1), ("2", 2)):
        make_clip(tmp_path / f"{name}.mp4", 90 if seed else 30, seed=seed, fps=30, g=30)
    (tmp_path / "videos").mkdir()
    for name in "12":
        (tmp_path / "list.txt").write_text(f"file title.mp4\nfile {name}.mp4\n")
        run_ffmpeg("-f", "concat", "-i", "list.txt", "-c", "copy", f"videos/{'ab'[int(name) - 1]}.mp4")
    assert sides(build_with_splits(tmp_path, a="train", b="test")) == {"toy_a": "train", "toy_b": "test"}


@pytest.mark.parametrize(
    ("paths", "layout", "objects"),
    [
        ("cow_01/equator cow_01/low cow_02/low", "{class}_{object}", {"cow_01", "cow_02"}),
        ("train/cat/a test/cat/b", "{split}/{class}/{object}", {"cat_a", "cat_b"}),
        ("cat/train/a cat/test/b", "{class}/{split}/{object}", {"cat_a", "cat_b"}),
        ("train/a car/b", "", {"train_a", "car_b"}),
        ("mug/red_1 mug/red_2 mug/blue_1", "{class}/{object}_*", {"mug_red", "mug_blue"}),
        ("cow/cow_01_high cow/cow_01_low cow/cow_02_low", "{class}/{object}_*", {"cow_01", "cow_02"}),
        ("mug/1 mug/2", "", {"mug_1", "mug_2"}),
        ("mug/mug_1 mug/mug_2 mug/IMG_1 mug/IMG_2", "", {"mug_1", "mug_2", "mug_IMG_1", "mug_IMG_2"}),
        ("class_1/a class_2/a", "", {"class_1_a", "class_2_a"}),
    ],
)
def test_a_tree_of_another_shape_is_refused_with_the_layout_that_fits(
    tmp_path, capsys, paths, layout, objects
):
    for number, path in enumerate(paths.split()):
        make_clip(tmp_path / f"videos/{path}.mp4", 3, seed=number)
    command = ["build", "videos", "--boxes=whole", "--out=shards"]
    if layout:
        with pytest.raises(UserError, match=re.escape(f'the layout to "{layout}"')):
            cli(*command)
        capsys.readouterr()
    cli(*command, f"--layout={layout}")
    assert set(sides(tmp_path / "shards")) == objects
    assert f"{len(paths.split())} videos, {len(objects)} objects" in capsys.readouterr().err
