"""The shard format, and rebuilding."""

import hashlib
import resource
import shutil
import signal

import pyarrow.parquet as pq
import pytest

from objectplay.core.errors import UserError
from objectplay.workspace.outputs import publishing
from tests.clips import PANEL, make_clip
from tests.support import (
    DATA,
    build,
    cli,
    needs_data,
    overrides,
    read_json,
    read_samples,
    shell,
    start,
    tree,
    wait_until,
    write_boxes,
)

TYPES = {"class": str, "class_id": int, "object": str, "video": str, "motion": str, "split": str, "step": int,
         "frame": int, "timestamp": float, "box": list, "crop": list, "box_source": str}  # fmt: skip


def test_samples_index_and_table_agree(shards):
    folder = shards / "3fps"
    samples, index = read_samples(folder), read_json(folder / "index.json")
    assert (len(samples), index["format_version"], index["classes"]) == (18 * 13, 1, ["bar", "dot", "ring"])
    rows = {row["key"]: row for row in pq.read_table(folder / "samples.parquet").to_pylist()}
    for sample in samples:
        assert {name: type(sample[name]) for name in TYPES} == TYPES
        assert [*map(type, sample["box"] + sample["crop"])] == [float] * 4 + [int] * 4
        assert index["classes"][int(sample["cls"])] == sample["class"]
        row = rows.pop(sample["key"])
        assert all(row[name] == sample[name] for name in [*TYPES, "shard"])
        assert (folder / row["shard"]).read_bytes()[row["offset"] :][: row["size"]] == sample["jpg"]
    assert not rows and [shard["split"] for shard in index["shards"]] == ["train"] * 8 + ["test"] * 6
    for shard in index["shards"]:
        own = [sample for sample in samples if sample["shard"] == shard["name"]]
        assert (len(own), {sample["split"] for sample in own}) == (shard["samples"], {shard["split"]})
        assert len(own) % 13 == 0
        assert hashlib.sha256((folder / shard["name"]).read_bytes()).hexdigest() == shard["sha256"]


@pytest.mark.parametrize("workers", [1, 3, 40])
def test_same_bytes_for_any_worker_count_and_place(own_source, shards, workers):
    cli("build", "videos", "--boxes", "boxes.csv", "--out", "again", "--workers", workers)
    assert tree(own_source / "again") == tree(shards)


def test_only_what_changed_is_decoded_and_scratch_does_not_grow(own_source, capsys):
    def decoded():
        build(own_source)
        return int(capsys.readouterr().err.split("Decoding ")[1].split()[0])

    boxes = own_source / "boxes.csv"
    assert [decoded(), decoded()] == [18, 0]
    files = len(tree(own_source / ".shards.scratch"))
    boxes.write_text(boxes.read_text().replace(",12,22,8,", ",12,25,8,", 1))
    assert decoded() == 1 and len(tree(own_source / ".shards.scratch")) == files
    shutil.copy(own_source / "videos/dot/dot1a.mp4", own_source / "videos/new.mp4")
    boxes.write_text(boxes.read_text() + "new.mp4,dot,9,0,10,8,48,48,train\n")
    assert decoded() == 1
    assert tree(own_source / "shards") == tree(build(own_source, out="clean"))


def test_a_rebuild_removes_old_shards_and_nothing_else(own_source):
    shards = build(own_source)
    mine = {"notes.txt": b"a", "1fps/train-mine.tar": b"b", "3fps/notes.txt": b"c", "30fps/README.md": b"d"}
    (shards / "30fps").mkdir()
    for name, content in mine.items():
        (shards / name).write_bytes(content)
    smaller = ["crops.rates=[1]", "profiles.toybox.exclude=[dot, ring]"]
    assert tree(build(own_source, S=smaller)) == tree(build(own_source, S=smaller, out="clean")) | mine


def test_a_second_command_is_refused(own_source):
    with publishing(own_source / "shards", "shard"), pytest.raises(UserError, match="Another command"):
        build(own_source)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_build_leaves_nothing_complete_and_keeps_its_work(tmp_path, capsys, how):
    clip = make_clip(tmp_path / "videos/0.mp4", 100)
    for number in range(1, 24):
        shutil.copy(clip, clip.with_stem(str(number)))
    write_boxes(
        tmp_path / "boxes.csv", [(f"{n}.mp4", "toy", 1, f, *PANEL) for n in range(24) for f in (0, 99)]
    )
    slow = ["crops.size=1200"]
    command = ["objectplay", "build", "videos", "--boxes", "boxes.csv", "--out", "shards", "--workers", 1]
    process = start(
        *command, *overrides(*slow), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: len(list(tmp_path.glob(".shards.scratch/cache/crops-*/*.bin"))) >= 2, process)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[0] and process.returncode
    assert not (tmp_path / "shards").exists()
    assert len(read_samples(build(tmp_path, S=slow) / "1fps")) == 24 * 4
    assert 0 < int(capsys.readouterr().err.split("Decoding ")[1].split()[0]) <= 22


def test_a_full_disk_leaves_the_old_shards(own_source):
    before = tree(build(own_source))
    command = ["objectplay", "build", "videos", "--boxes", "boxes.csv", "--out", "shards"]

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "too large" in shell(*command, *overrides("crops.quality=90"), fails=True, preexec_fn=small_files)
    assert tree(own_source / "shards") == before


@needs_data
def test_eth80(tmp_path):
    cli("build", DATA / "eth80/videos", "--boxes", DATA / "eth80/boxes.csv", "--out", "shards")
    assert [len(read_samples(tmp_path / f"shards/{rate}fps")) for rate in (1, 3)] == [1040, 2880]


def test_a_rebuild_leaves_unchanged_shards_alone_and_mends_others(own_source, shards):
    own = build(own_source)
    tar = own / "3fps/train-000001.tar"
    written = tar.stat().st_ctime_ns
    assert (build(own_source) / "3fps/train-000001.tar").stat().st_ctime_ns == written
    tar.write_bytes(tar.read_bytes()[::-1])
    with pytest.raises(UserError, match=r"train-000001\.tar is in the way: it has changed"):
        build(own_source)
    tar.unlink()
    assert tree(build(own_source)) == tree(shards)
    assert tree(build(own_source, S=["crops.quality=50"])) != tree(shards)
