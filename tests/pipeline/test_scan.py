"""Missing, damaged and oddly named videos."""

import os
import shutil
import unicodedata

import numpy as np
import pytest

from common.errors import UserError
from pipeline import clock, probe
from tests.clips import IBBP, PANEL, make_clip, run_ffmpeg
from tests.support import build, read_json, read_samples


def rows_for(*names, last=30):
    return [(name, "toy", n, frame, *PANEL) for n, name in enumerate(names) for frame in (0, last)]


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
    ("module", "limit"), [(probe, "MAX_SIDE"), (probe, "MAX_FRAMES"), (clock, "MAX_STEPS")]
)
def test_limits(tmp_path, monkeypatch, module, limit):
    make_clip(tmp_path / "videos/a.mp4")
    monkeypatch.setattr(module, limit, 5)
    with pytest.raises(UserError, match=r"a\.mp4.*limit"):
        build(tmp_path, rows_for("a.mp4"))
