"""Missing, damaged and oddly named videos."""

import os
import shutil
import unicodedata

import numpy as np
import pytest

from objectplay.core.errors import UserError
from objectplay.pipeline.media import inspect
from objectplay.pipeline.sampling import clock
from tests.clips import IBBP, PANEL, make_clip, run_ffmpeg
from tests.support import build, read_json, read_samples


def rows_for(*names, last=30):
    return [(name, "toy", 1, frame, *PANEL) for name in names for frame in (0, last)]


def test_all_bad_videos_are_named_at_once(tmp_path):
    videos = tmp_path / "videos"
    make_clip(videos / "good.mp4")
    (videos / "empty.mp4").touch()
    (videos / "text.mp4").write_text("not a video")
    (videos / "playlist.mp4").write_text("ffconcat version 1.0\nfile good.mp4\n")
    (videos / "folder.mp4").mkdir()
    run_ffmpeg("-f", "lavfi", "-i", "sine=d=1", videos / "sound.mp4")
    for name, options in {
        "index_last.mp4": {},
        "index_first.mp4": {"movflags": "faststart"},
        "cut.mkv": {},
        "cut.avi": {},
    }.items():
        whole = make_clip(videos / name, 150, g=15, **options).read_bytes()
        (videos / name).write_bytes(whole[: len(whole) * 3 // 4])
    bad = sorted({path.name for path in videos.iterdir()} - {"good.mp4"} | {"missing.mp4"})
    with pytest.raises(UserError, match="exclude") as error:
        build(tmp_path, rows_for("good.mp4", *bad))
    assert [name for name in bad if name not in str(error.value)] == []
    assert "good.mp4" not in str(error.value) and not (tmp_path / "shards").exists()

    shards = build(tmp_path, S=[f"profiles.toybox.exclude=['cut.*', {', '.join(bad[2:])}]"])
    assert read_json(shards / "1fps/index.json")["excluded"] == bad


def test_damage_inside_a_video(tmp_path):
    video = make_clip(tmp_path / "videos/hurt.mp4", 90, **{"x264-params": f"{IBBP}:keyint=45"})
    content = bytearray(video.read_bytes())
    content[1500:2500] = np.random.default_rng(0).bytes(1000)
    video.write_bytes(content)
    with pytest.raises(UserError, match=r"hurt\.mp4"):
        build(tmp_path, rows_for("hurt.mp4", last=89))


def test_odd_names_give_distinct_keys(tmp_path):
    names = [
        "a b/v1.2 final.mp4",
        "c/v1.2 final.mp4",
        "c/v1_2_final.mp4",
        "café.mp4",
        "茶.mp4",
        "-x.mp4",
        "$(touch hit); a:b%d.mp4",
    ]
    clip = make_clip(tmp_path / "clip.mp4")
    for name in names:
        (tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, tmp_path / "videos" / unicodedata.normalize("NFD", name))
    samples = read_samples(build(tmp_path, rows_for(*names)) / "1fps")
    assert len(samples) == 2 * len(names) and not (tmp_path / "hit").exists()
    assert {unicodedata.normalize("NFC", sample["video"]) for sample in samples} == set(names)


@pytest.mark.parametrize("pattern", ["caf\u00e9/a.mp4", "cafe\u0301", "caf\u00e9\\*.mp4", ".\\cafe\u0301\\"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_exclude_is_read_as_the_video_column_is(tmp_path, pattern, form):
    name = unicodedata.normalize(form, "café/a.mp4")
    for video in (name, "b.mp4"):
        make_clip(tmp_path / "videos" / video, 31)
    shards = build(tmp_path, rows_for("café/a.mp4", "b.mp4"), S=[f"profiles.toybox.exclude='{pattern}'"])
    assert read_json(shards / "1fps/index.json")["excluded"] == [name]


@pytest.mark.parametrize(
    ("boxes", "refused"),
    [
        ({"a": [(60, 24, 96, 96)] * 3}, "a.mp4: 3 of 3"),  # drawn at 1.5 times the size
        (
            {"a": [(16, 56, 64, 64)] * 2, "b": [(16, 56, 64, 64)] * 2},
            "a.mp4 and 1 more videos: 4 of 4",
        ),  # turned
        ({"a": [PANEL] * 9, "b": [(120, 16, 64, 64)] * 3}, "b.mp4: 3 of 3"),
        ({"a": [PANEL, (140, 70, 64, 64), PANEL]}, ""),
        ({"a": [(100, 16, 64, 64)] * 3}, ""),
    ],
)
def test_boxes_of_another_frame_size_are_refused_and_single_ones_clipped(tmp_path, boxes, refused):
    rows = [(f"{name}.mp4", "toy", 1, 3 * n, *box) for name in boxes for n, box in enumerate(boxes[name])]
    for name in boxes:
        make_clip(tmp_path / f"videos/{name}.mp4", 31)
    if refused:
        with pytest.raises(UserError, match=f"{refused} boxes stick far out.*160 × 96"):
            build(tmp_path, rows)
    else:
        assert read_samples(build(tmp_path, rows) / "1fps")


def test_a_video_with_one_box_gets_a_hint(tmp_path, capsys):
    make_clip(tmp_path / "videos/a.mp4", 31)
    assert len(read_samples(build(tmp_path, rows_for("a.mp4")[:1]) / "3fps")) == 1
    assert "one box, so give one sample at most: a.mp4" in capsys.readouterr().err


def test_a_replaced_video_is_noticed_though_its_size_and_date_are_the_same(tmp_path):
    video, other = (make_clip(tmp_path / n, 31, seed) for seed, n in enumerate(["videos/a.mkv", "b.mkv"]))
    size = max(video.stat().st_size, other.stat().st_size)
    os.truncate(video, size)
    status, rows = video.stat(), [("a.mkv", "toy", 1, frame, 0, 0, 96, 96) for frame in (0, 30)]
    before = read_samples(build(tmp_path, rows) / "1fps")
    video.write_bytes(other.read_bytes().ljust(size, b"\0"))
    os.utime(video, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = read_samples(build(tmp_path) / "1fps")
    assert after != before and after == read_samples(build(tmp_path, out="clean") / "1fps")


@pytest.mark.parametrize(
    ("module", "limit"), [(inspect, "MAX_SIDE"), (inspect, "MAX_FRAMES"), (clock, "MAX_STEPS")]
)
def test_limits(tmp_path, monkeypatch, module, limit):
    make_clip(tmp_path / "videos/a.mp4")
    monkeypatch.setattr(module, limit, 5)
    with pytest.raises(UserError, match=r"a\.mp4.*limit"):
        build(tmp_path, rows_for("a.mp4"))
