"""The pairs from Python, known by their pixels."""

import functools
import http.server
import io
import math
import shutil
import threading
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from torch.utils.data import DataLoader, DistributedSampler

import objectplay
from benchmarks.stand_ins import write_shards
from objectplay.core.files import read_csv
from objectplay.training.data import stream
from tests.support import HEADER, build, cli, read_samples


@pytest.fixture(scope="module")
def shards(source, tmp_path_factory):
    """With boxes that stand still, so that no two crops are alike."""
    rows = [(row | {"left": 22}).values() for row in read_csv(source / "boxes.csv")]
    folder = tmp_path_factory.mktemp("still")
    (folder / "videos").symlink_to(source / "videos")
    return build(folder, rows, f"{HEADER},split")


@pytest.fixture(scope="module")
def samples(shards):
    """The training samples at 3 fps, by their pixels as Pillow decodes them."""
    found = [sample for sample in read_samples(shards / "3fps") if sample["split"] == "train"]
    by_pixels = {Image.open(io.BytesIO(sample["jpg"])).tobytes(): sample for sample in found}
    assert len(by_pixels) == len(found)
    return by_pixels


def keys(samples, pairs):
    found = [(samples[np.asarray(a).tobytes()], samples[np.asarray(b).tobytes()], c) for a, b, c in pairs]
    assert all(a["class_id"] == class_id for a, _, class_id in found)
    return [f"{a['key']},{b['key']}" for a, b, _ in found]


@pytest.mark.parametrize(
    "pairs",
    [{"positive": name} for name in ("self", "transform", "object", "class")]
    + [{"gap": 0.67}, {"gap": 3, "mode": "fixed"}, {"gap": 0}],
)
def test_they_are_the_pairs_that_pretrain_draws(shards, samples, pairs, capsys):
    settings = [f"pairs.{key}={value}" for key, value in pairs.items()]
    cli(
        "pairs",
        shards,
        "--epoch",
        2,
        S=[*settings, "pairs.fps=3", "train.seed=5", "subset.videos_per_object=1"],
    )
    dataset = objectplay.PairDataset(shards / "3fps", seed=5, subset={"videos_per_object": 1}, **pairs)
    dataset.set_epoch(2)
    printed = capsys.readouterr().out.split()[1:]
    assert keys(samples, dataset) == printed and len(dataset) == 78
    assert ",".join(row["key"] for row in dataset.fields(-1)) == printed[-1]


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.parametrize("kind", ["PairDataset", "stream_pairs"])
def test_persistent_workers_follow_the_epoch(shards, samples, start, kind):
    dataset = getattr(objectplay, kind)(shards / "3fps", gap=1, transform=np.array)
    workers = 1 if start == "spawn" else 3  # each spawned one imports torch
    loader = DataLoader(
        dataset, None, num_workers=workers, multiprocessing_context=start, persistent_workers=True
    )
    epochs = []
    for epoch in (0, 1):
        dataset.set_epoch(epoch)
        epochs.append(sorted(keys(samples, loader)))
        assert epochs[-1] == sorted(keys(samples, dataset))
    assert epochs[0] != epochs[1]


def test_a_distributed_sampler_divides_the_pairs(shards, samples):
    dataset = objectplay.PairDataset(shards, fps=3, transform=np.array)
    loaders = (DataLoader(dataset, None, sampler=DistributedSampler(dataset, 2, rank)) for rank in (0, 1))
    assert sorted(key for loader in loaders for key in keys(samples, loader)) == sorted(
        keys(samples, dataset)
    )


@pytest.fixture
def served(shards, tmp_path):
    shutil.copytree(shards / "3fps", tmp_path / "3fps")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/3fps"
        server.shutdown()


@pytest.mark.parametrize(("ranks", "workers"), [(1, 0), (2, 2), (25, 0)])
def test_each_anchor_is_streamed_once_and_ranks_get_as_many(served, samples, monkeypatch, ranks, workers):
    pairs, shares = objectplay.stream_pairs(served, gap=1, mode="fixed", transform=np.array), []
    monkeypatch.setenv("WORLD_SIZE", str(ranks))
    for rank in range(ranks):
        monkeypatch.setenv("RANK", str(rank))
        shares.append(keys(samples, DataLoader(pairs, None, num_workers=workers)))
    anchors, positives = zip(*(pair.split(",") for share in shares for pair in share), strict=True)
    assert set(anchors) == {sample["key"] for sample in samples.values()}
    assert all(
        a[:-6] == b[:-6] and abs(int(a[-6:]) - int(b[-6:])) == 3
        for a, b in zip(anchors, positives, strict=True)
    )
    assert set(map(len, shares)) == {math.ceil(156 / ranks)}


def test_a_stream_has_webdatasets_methods_and_self_pairs(shards):
    pairs = objectplay.stream_pairs(shards / "1fps", "test", positive="self", transform=np.array)
    ((first, second, class_ids),) = pairs.batched(100)
    assert first.shape == (30, 64, 64, 3) and np.array_equal(first, second) and set(class_ids) == {0, 1, 2}


def test_a_streams_memory_does_not_grow_with_the_shards(tmp_path, monkeypatch):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)).save(
        "a.jpg", quality=99
    )
    shards = write_shards(tmp_path / "large", 2000, 1, [(tmp_path / "a.jpg").read_bytes()] * 4)
    monkeypatch.setattr(stream, "TRACK_BYTES_IN_MEMORY", 50_000)
    pairs = objectplay.stream_pairs(shards / "1fps", shuffle=10)
    tracemalloc.start()
    assert sum(1 for _ in pairs) == 2000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6e6 < sum(tar.stat().st_size for tar in shards.glob("1fps/train-*")) / 5


def test_what_cannot_be_streamed_is_named(served, tmp_path):
    for arguments, message in [({"positive": "object"}, "Use PairDataset"), ({"gap": 0.5}, "must be whole")]:
        with pytest.raises(objectplay.UserError, match=message):
            objectplay.stream_pairs(served, **arguments)
    with pytest.raises(objectplay.UserError, match="one rate's folder"):
        objectplay.stream_pairs(served.removesuffix("/3fps"))
    with pytest.raises(objectplay.UserError, match="largest usable gap is 4 s"):
        list(objectplay.stream_pairs(served, gap=9, mode="fixed"))
    tar = tmp_path / "3fps/train-000003.tar"
    tar.write_bytes(tar.read_bytes()[:20_000])
    with pytest.raises(objectplay.UserError, match=r"train-000003\.tar is damaged"):
        list(objectplay.stream_pairs(served))
    tar.write_bytes(b"x" * 20_000)
    with pytest.raises(objectplay.UserError, match=r"train-000003\.tar is damaged"):
        list(objectplay.stream_pairs(served))


@pytest.mark.parametrize(("gap", "pairs"), [(1, 60), (4, 24)])
def test_every_rank_takes_as_many_steps_though_anchors_lack_partners(shards, monkeypatch, gap, pairs):
    stream, sizes = objectplay.stream_pairs(shards / "1fps", gap=gap, mode="fixed", transform=np.array), []
    monkeypatch.setenv("WORLD_SIZE", "7")
    for rank in range(7):
        monkeypatch.setenv("RANK", str(rank))
        sizes.append([len(batch[0]) for batch in DataLoader(stream, 3)])
    assert sizes == [sizes[0]] * 7 and sum(sizes[0]) == math.ceil(pairs / 7)


def test_arguments_are_read_as_meant_or_named(shards):
    assert len(objectplay.PairDataset(shards, "Train", fps="3", seed="1", validate="no")) == 156
    for make, arguments, message in [
        (objectplay.stream_pairs, {"positive": "Class"}, "Use PairDataset"),
        (objectplay.stream_pairs, {"seed": -1}, "seed"),
        (objectplay.stream_pairs, {"split": "val"}, "split"),
        (objectplay.PairDataset, {"seed": -1}, "seed"),
        (objectplay.PairDataset, {"fps": 1}, "holds the shards of 3 fps"),
    ]:
        with pytest.raises(objectplay.UserError, match=message):
            make(shards / "3fps", **arguments)
