"""No object is in both splits, and none changes sides unnoticed."""

import shutil

import pytest

from objectplay.core.errors import UserError
from tests.clips import PANEL, make_clip, run_ffmpeg
from tests.support import HEADER, build, read_samples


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
