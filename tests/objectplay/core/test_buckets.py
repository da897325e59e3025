"""Every command that takes a URL, against a real S3 server."""

import os
import shutil
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from s3fs import S3FileSystem

import objectplay
from objectplay.core import stores, url
from objectplay.core.errors import UserError
from objectplay.core.locations import location
from tests.buckets import KEY, SECRET, Proxy, credentials, needs_s3, seaweed
from tests.clips import make_clip, numbered
from tests.scenes import write_scene
from tests.support import ENVIRONMENT, cli, read_json, shell, tree
from tests.workspaces import edit, repro

pytestmark = needs_s3
PREFIXES = count()


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, request):
    with (
        seaweed(tmp_path_factory.mktemp("s3"), lambda: request.getfixturevalue("finished")) as port,
        Proxy(port) as proxy,
    ):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (credentials(proxy.url) | {"AWS_MAX_ATTEMPTS": "1"}).items():
                patch.setenv(name, value)
                patch.setitem(ENVIRONMENT, name, value)
            # With these, every retry that the tests see is ours.
            patch.setattr(S3FileSystem, "retries", 1)
            patch.setattr(stores, "PAUSES_SECONDS", (0, 0))
            yield proxy
        S3FileSystem.clear_instance_cache()
        proxy.shutdown()


@pytest.fixture
def bucket(proxy):
    """A new, empty folder's URL."""
    proxy.breaks = lambda request: False
    proxy.requests.clear()
    return f"s3://lab/{next(PREFIXES)}"


def put(local, target):
    S3FileSystem().put(str(local), target, recursive=True)
    S3FileSystem().invalidate_cache()


def objects(folder):
    store = S3FileSystem()
    found = {name.removeprefix(f"{folder[5:]}/"): store.cat_file(name) for name in store.find(folder)}
    store.invalidate_cache()
    return found


def build(bucket, out=None, S=()):
    cli("build", f"{bucket}/videos", f"--boxes={bucket}/boxes.csv", f"--out={out or f'{bucket}/shards'}", S=S)


@pytest.fixture
def filled(bucket, source):
    for name in ("videos", "boxes.csv"):
        put(source / name, f"{bucket}/{name}")
    return bucket


def test_the_same_shards_and_only_a_changed_video_is_downloaded_again(filled, proxy, own_source, shards):
    build(filled)
    assert objects(f"{filled}/shards") == tree(shards)
    proxy.requests.clear()
    build(filled, "local")
    assert len(proxy.downloads(".mp4")) == 18  # for another output: to extract, but not to scan
    proxy.requests.clear()
    build(filled, "local")
    assert proxy.downloads(".mp4") == [] and len(proxy.requests) < 12

    video = Path("videos/bar/bar1a.mp4")  # other bytes of the same size
    video.write_bytes(video.read_bytes().replace(b"x264 - core", b"x264 - CORE"))
    put(video, f"{filled}/{video}")
    build(filled, "local")
    assert set(proxy.downloads(".mp4")) == {f"{filled[4:]}/{video}"}

    video.write_bytes(b"no video")
    put(video, f"{filled}/{video}")
    with pytest.raises(UserError, match=f"^{filled}/{video}: cannot be read as a video"):
        build(filled, "local")


def test_folders_of_frames_masks_and_odd_names(bucket):
    for name in ("toy", "a b+c#d%20é?x=1*"):
        for kind, picture in (("JPEGImages", numbered), ("Annotations", lambda n: np.pad([[1]], 20) * 255)):
            (folder := Path("davis", kind, name)).mkdir(parents=True)
            for number in range(2):
                size = numbered(0).shape[1::-1]
                pixels = cv2.resize(
                    np.uint8(picture(number + len(name))), size, interpolation=cv2.INTER_NEAREST
                )
                cv2.imwrite(str(folder / f"{number}.png"), pixels)
                S3FileSystem().put_file(str(folder / f"{number}.png"), f"{bucket}/{folder}/{number}.png")
    for videos, out in (("davis/JPEGImages", "local"), (f"{bucket}/davis/JPEGImages", "remote")):
        cli("build", videos, "--boxes=masks", "--out", out)
    assert tree(Path("remote")) == tree(Path("local"))
    assert len(read_json(Path("remote/1fps/index.json"))["videos"]) == 2


def test_track_writes_its_table_and_page_to_the_bucket(bucket, model):
    write_scene(Path("videos/toy/one.mp4"), count=13)
    put("videos", f"{bucket}/videos")
    for _ in range(2):
        cli("track", f"{bucket}/videos", "--out", f"{bucket}/out/boxes.csv")
    cli("track", "videos", "--out", "out/boxes.csv")
    assert objects(f"{bucket}/out") == {
        name: Path("out", name).read_bytes() for name in ("boxes.csv", "boxes.html", ".objectplay-track.json")
    }
    S3FileSystem().pipe(f"{bucket}/out/boxes.csv", b"edited")
    with pytest.raises(UserError, match="is in the way"):
        cli("track", f"{bucket}/videos", "--out", f"{bucket}/out/boxes.csv")


def test_an_interrupted_upload_leaves_nothing_that_looks_complete(filled, proxy, shards):
    uploads = count()
    proxy.breaks = lambda request: request.startswith("PUT") and next(uploads) > 9
    with pytest.raises(UserError, match=f"^{filled}/shards/.* cannot be reached, even with retries"):
        build(filled)
    sent = objects(f"{filled}/shards")
    assert sent and all(name.startswith(".") and not name.endswith(".tar") for name in sent)

    proxy.breaks = lambda request: request.startswith("PUT") and request.endswith("3fps/test-000002.tar")
    proxy.requests.clear()
    with pytest.raises(UserError, match="cannot be reached"):
        build(filled)
    assert not any(r.startswith("PUT") and r.endswith(tuple(sent)) for r in proxy.requests)
    assert not any(name.endswith(("index.json", "README.md")) for name in objects(f"{filled}/shards"))

    proxy.breaks = lambda request: False
    S3FileSystem().pipe(f"{filled}/shards/3fps/notes.txt", b"mine")
    build(filled, S=["crops.rates=[1]"])
    of_rate = {name: content for name, content in tree(shards).items() if name.startswith("1fps")}
    assert objects(f"{filled}/shards") == of_rate | {"3fps/notes.txt": b"mine"}

    proxy.breaks = lambda request: request.startswith("PUT") and not request.endswith("trial")
    with pytest.raises(UserError, match="cannot be reached"):
        build(filled, S=["crops.size=32"])
    assert objects(f"{filled}/shards/1fps") == tree(shards / "1fps")  # the earlier build is still whole


def test_another_machine_replaces_our_objects_and_keeps_an_edited_one(filled, proxy, monkeypatch):
    build(filled)
    proxy.requests.clear()
    build(filled, S=["crops.quality=60"])
    assert proxy.downloads(".tar") == []
    monkeypatch.setenv("OBJECTPLAY_CACHE", "another")
    S3FileSystem().pipe(f"{filled}/shards/3fps/train-000001.tar", b"mine")
    build(filled, S=["crops.rates=[1]"])
    assert objects(f"{filled}/shards/3fps") == {"train-000001.tar": b"mine"}


def test_a_users_object_is_not_replaced(filled):
    S3FileSystem().pipe(f"{filled}/shards/1fps/README.md", b"")
    with pytest.raises(UserError, match=f"{filled}/shards/1fps/README.md is in the way"):
        build(filled)


def test_a_dropped_connection_is_retried_and_then_named(bucket, proxy):
    put(make_clip(Path("a.mp4"), 31, fps=30), f"{bucket}/videos/a.mp4")
    command, drops = ("build", f"{bucket}/videos", "--boxes=whole", "--out"), count()
    proxy.breaks = lambda request: request.startswith("GET") and ".mp4" in request and next(drops) < 2
    cli(*command, "first")
    assert Path("first/1fps/index.json").exists() and len(proxy.downloads(".mp4")) == 4
    proxy.breaks = lambda request: request.startswith("GET") and ".mp4" in request
    with pytest.raises(UserError, match=f"^{bucket}/videos/a.mp4 cannot be reached"):
        cli(*command, "second")


def test_a_missing_bucket_and_a_refused_key_are_named_without_retries(filled, proxy, monkeypatch):
    with pytest.raises(UserError, match="s3://typo/videos: no such video folder"):
        build("s3://typo", "out")
    with pytest.raises(UserError, match="s3://typo/shards: no such bucket"):
        build(filled, "s3://typo/shards")
    proxy.requests.clear()
    monkeypatch.setitem(ENVIRONMENT, "AWS_SECRET_ACCESS_KEY", "wrong-secret")
    said = shell("objectplay", "build", f"{filled}/videos", "--boxes=whole", "--out=out", fails=True)
    assert f"{filled}/videos: access is refused" in said and "wrong-secret" not in said and KEY not in said
    assert len(proxy.requests) <= 2


def test_training_on_shards_in_a_bucket_downloads_them_once(bucket, proxy, shards, run):
    put(shards, bucket)
    cli("pretrain", bucket, "--out", "run", S=["profiles.toybox.epochs=3"])
    assert Path("run/encoder.pt").read_bytes() == (run / "encoder.pt").read_bytes()
    cli("evaluate", f"{bucket}/1fps", "--run", run, "--out", "results")
    cli("embed", bucket, "--run", run, "--out", "features.parquet")
    assert read_json(Path("results/metrics.json"))["n_test"] == 30
    assert pq.read_metadata("features.parquet").num_rows == 90
    assert len(objectplay.PairDataset(bucket)) == 60
    tars = [f"{bucket[4:]}/1fps/{path.name}" for path in sorted(shards.glob("1fps/*.tar"))]
    assert proxy.downloads(".tar") == tars

    proxy.breaks = lambda request: "list-type" in request and request.count("%2F") == 2
    with pytest.raises(UserError, match="cannot be reached"):  # rather than score at 3 fps
        cli("evaluate", f"{bucket}/3fps", "--run", run, "--out", "results")
    proxy.breaks = lambda request: False
    S3FileSystem().pipe(damaged := f"{bucket}/3fps/train-000001.tar", b"other")
    with pytest.raises(UserError, match=f"{damaged} is damaged"):
        objectplay.PairDataset(bucket, fps=3)


def test_a_stream_goes_on_where_its_connection_dropped(bucket, proxy, shards, monkeypatch):
    put(tar := shards / "3fps/train-000000.tar", target := f"{bucket}/a.tar")
    monkeypatch.setattr(url, "CHUNK_BYTES", 10_000)
    monkeypatch.setattr(S3FileSystem(), "default_block_size", 10_000)
    reads = count(1)
    proxy.breaks = lambda request: request.startswith("GET") and next(reads) == 3
    assert b"".join(location(target).chunks()) == tar.read_bytes() and next(reads) > 4


def test_a_profile_in_a_bucket_and_no_credential_in_the_workspace(filled, work):
    before = tree(work / "data/shards")
    shutil.rmtree(work / "videos")
    edit(work, {"profiles.toybox.videos": f"{filled}/videos", "profiles.toybox.boxes": f"{filled}/boxes.csv"})
    assert repro(work, "shard") == ["scan"] and tree(work / "data/shards") == before
    assert read_json(work / "stamps/source")["videos"] == f"{filled}/videos"
    written = tree(work) | tree(Path(os.environ["OBJECTPLAY_CACHE"]))
    assert not [name for name in written if KEY.encode() in written[name] or SECRET.encode() in written[name]]
