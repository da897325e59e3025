"""Videos without a box file: finding them, their labels, `whole`, and folders of frames."""

import shutil
from pathlib import Path

import cv2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from objectplay.core.errors import UserError
from objectplay.pipeline.sampling import split
from objectplay.pipeline.settings import Split
from objectplay.pipeline.sources.video_folder import VideoFolder
from objectplay.pipeline.track import Track
from tests.clips import PANEL, make_clip, number_in, numbered
from tests.support import build, cli, pixels_of, read_samples


def whole(*options, S=()):
    cli("build", "videos", "--boxes", "whole", "--out", "shards", *options, S=S)
    return read_samples(Path("shards/3fps"))


def write_frames(folder, count=31):
    Path(folder).mkdir(parents=True)
    for frame in range(count):
        cv2.imwrite(f"{folder}/Shot{frame}.png", numbered(frame))


def test_which_files_are_videos(tmp_path):
    videos = ["a/IMG_1.MOV", "a/b/c.mp4", "face_masks/blue.mp4", "g/takes/1.mp4"]
    others = ["a/IMG_1.jpg", "a/IMG_2.jpg", "a/._IMG_1.MOV", "a/notes.txt", ".Trash/d.mp4", "e/cover.png"]
    frames = [f"{folder}/{n}.jpg" for folder in ("f", "g/images", "g/masks", "g/sparse") for n in (1, 2)]
    for name in videos + others + frames:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert VideoFolder(tmp_path).names == sorted([*videos, "f", "g/images"])


@pytest.mark.parametrize(
    ("video", "layout", "labels"),
    [
        ("mug/blue/day 1/any.mp4", "", ("mug", "blue", "", "")),
        ("mug/no. 1.5.MOV", "", ("mug", "no. 1.5", "", "")),
        ("mug/blue.v2", "", ("mug", "blue.v2", "", "")),
        ("mug/blue/images", "", ("mug", "blue", "", "")),
        ("blue.mp4", "", ("", "blue", "", "")),
        ("s1/o12", "*/{object}", ("", "o12", "", "")),
        ("cow/cow_01_high.mp4", "{class}/{object}_{motion}.mp4", ("cow", "cow_01", "", "high")),
        ("Test/mug_dark_blue/1.mp4", "{split}/{class}_{object}", ("mug", "dark_blue", "test", "")),
    ],
)
def test_labels_from_the_path(video, layout, labels):
    assert VideoFolder(Path(), layout).labels(video) == labels


def test_whole_is_the_central_square_of_every_step():
    make_clip(Path("videos/mug/blue/a.mp4"), 31, fps=30)
    found = [(s["object"], s["frame"], s["crop"], s["box_source"]) for s in whole()]
    assert found == [("mug_blue", frame, [32, 0, 96, 96], "whole") for frame in (0, 10, 20, 30)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "stray.mp4 has no class"),
        (["--layout", "{class}/{object}"], "stray does not fit the layout"),
        (["--layout", "{class}/{name}"], "layout: it needs {object}"),
        (["--boxes", "auto"], "auto or whole, not both"),
    ],
)
def test_a_video_in_the_wrong_place_is_named_unless_it_is_excluded(options, message):
    for name in ("mug/blue.mp4", "stray.mp4"):
        make_clip(Path("videos", name), 2)
    with pytest.raises(UserError, match=message):
        whole(*options)
    assert len(whole("--layout", "{class}/{object}", S=["profiles.toybox.exclude=stray.mp4"])) == 1


def test_frames_are_in_natural_order_at_30_fps_unless_told():
    write_frames("videos/seq/img1")

    def numbers(*S):
        rows = [("seq/img1", "toy", 1, frame, *PANEL) for frame in (0, 30)]
        samples = read_samples(build(Path(), rows, S=S) / "3fps")
        assert all(sample["timestamp"] == pytest.approx(sample["step"] / 3) for sample in samples)
        return [number_in(pixels_of(sample)) for sample in samples]

    assert numbers() == [0, 10, 20, 30]
    Path("videos/seq/seqinfo.ini").write_text("[Sequence]\nframeRate=15\n")
    assert numbers() == list(range(0, 31, 5))
    cv2.imwrite("videos/seq/img1/Shot15.png", numbered(99))
    assert numbers("frame_rate=45") == [0, 99, 30]
    cli("preview", "--videos", "videos", "--boxes", "boxes.csv", "--video", "img1")
    assert Path("preview/img1.boxes.mp4").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cannot be read .it is damaged"),
        (cv2.imencode(".jpg", numbered(0))[1].tobytes()[:2000], "cannot be read .image file is truncated"),
        (cv2.imencode(".png", numbered(0)[:, :50])[1].tobytes(), "is 50 × 96"),
    ],
    ids=["empty", "cut", "shape"],
)
def test_a_bad_frame_is_named(content, message):
    write_frames("videos/a")
    Path("videos/a/Shot10.png").write_bytes(content)
    with pytest.raises(UserError, match=f"Shot10.png {message}"):
        whole()


def test_a_copied_folder_of_frames_cannot_be_in_both_splits():
    write_frames("videos/train/a", 2)
    shutil.copytree("videos/train/a", "videos/test/b")
    with pytest.raises(UserError, match="the same video"):
        whole("--layout", "{split}/{object}")


@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12), st.sampled_from(["", "", "g"]))),
    st.integers(0, 9),
)
def test_objects_that_share_a_video_share_a_split_and_each_class_trains(found, seed):
    tracks = [
        Track(f"v{video}", "ab"[name % 2], f"o{name}", "", "", [], [], [], group)
        for video, name, group in found
    ]
    splits = split.assign(tracks, Split(test_fraction=0.3, seed=seed))
    for a, b in ((a, b) for a in tracks for b in tracks if a.video == b.video or a.group == b.group == "g"):
        assert splits[a.object] == splits[b.object]
    assert {t.class_name for t in tracks if splits[t.object] == "train"} == {t.class_name for t in tracks}
