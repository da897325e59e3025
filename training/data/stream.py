"""Pairs from shards that are read once, in order: a webdataset pipeline."""

import math
import os
import random
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch.distributed
import webdataset
from torch.utils.data import IterableDataset, get_worker_info

from objectplay.core.errors import UserError
from objectplay.core.locations import Location, location
from objectplay.core.settings import validated
from objectplay.training.data.index import read_index
from objectplay.training.data.pair_dataset import Arguments, Epoch, Transform, Viewer, checked_pairs
from objectplay.training.data.pairing import find_partners, partners_of
from objectplay.training.data.sequential import read_shard
from objectplay.training.settings import Pairs

TRACK_BYTES_IN_MEMORY = 32 << 20  # a longer track waits on the disk

Pair = tuple[bytes, bytes, int]


def stream_pairs(
    shards: str | os.PathLike[str],
    split: str = "train",
    *,
    positive: str = "transform",
    gap: float | str | None = "any",
    mode: str = "range",
    transform: Transform | None = None,
    seed: int = 0,
    shuffle: int = 1000,
) -> "PairStream":
    """Two views and their class id, for each anchor that has a partner, once in an epoch.

    `shards` is one rate's folder, as a path or a URL that fsspec opens. `shuffle` is the number of pairs that
    each worker mixes. The other arguments are PairDataset's. Every rank gets as many pairs as
    the others, so it may repeat one of theirs.
    """
    folder = location(shards).absolute()
    if not (folder / "index.json").is_file():
        raise UserError(f"{folder} has no index.json. Give one rate's folder of shards, such as shards/3fps.")
    index = read_index(folder)
    pairs = checked_pairs(positive, index["rate"], gap, mode, "stream_pairs").canonical()
    given = validated(Arguments, {"split": split, "seed": seed, "shuffle": shuffle}, "stream_pairs")
    if pairs.positive in ("object", "class"):
        raise UserError(
            f"A stream meets one video at a time, so it cannot pair by {positive}. Use PairDataset."
        )
    listed = [shard for shard in index["shards"] if shard["split"] == given.split]
    if not listed:
        raise UserError(f"{folder} has no {split} shards.")
    counts = _anchors_in_shards(folder / "samples.parquet", given.split, pairs)
    listed = [shard | {"anchors": counts[shard["name"]]} for shard in listed]
    stream = PairStream(_Pairs(folder, listed, pairs, given, transform))
    stream.classes = index["classes"]
    return stream


def _anchors_in_shards(table: Location, split: str, pairs: Pairs) -> Counter[str]:
    """How many of each shard's samples have a partner."""
    try:
        with table.open("rb") as file:
            rows = pq.ParquetFile(file).read(["split", "shard", "video", "object", "step"])
    except (FileNotFoundError, pa.ArrowException):
        raise UserError(f"{table} is missing or damaged. Build or fetch the shards again.") from None
    rows = rows.filter(rows["split"].to_numpy() == split)
    tracks = np.unique(rows["video"].to_numpy() + "\0" + rows["object"].to_numpy(), return_inverse=True)[1]
    return Counter(rows["shard"].to_numpy()[find_partners(tracks, rows["step"].to_numpy(), pairs).paired])


class PairStream(webdataset.DataPipeline, webdataset.FluidInterface):
    """It has webdataset's methods, such as `batched` and `with_epoch`."""

    classes: list[str]

    def set_epoch(self, epoch: int) -> None:
        """Draw the order and the partners of this epoch, from 0. Call it before each pass, on every rank."""
        self.pipeline[0].epoch.set(epoch)


class _Pairs(IterableDataset[tuple[Any, Any, int]]):
    def __init__(
        self,
        folder: Location,
        shards: list[dict[str, Any]],
        pairs: Pairs,
        given: Arguments,
        transform: Transform | None,
    ) -> None:
        self._folder, self._shards, self._pairs, self._view = folder, shards, pairs, Viewer(transform)
        self._seed, self._shuffle, self.epoch = given.seed, given.shuffle, Epoch()
        self._rank_of_parent: tuple[int, int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker is in no process group, so it is told its parent's rank."""
        return vars(self) | {"_rank_of_parent": self._rank()}

    def _rank(self) -> tuple[int, int] | None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return self._rank_of_parent

    def __iter__(self) -> Iterator[tuple[Any, Any, int]]:
        rank, ranks = self._rank() or (int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
        worker, workers = (info.id, info.num_workers) if (info := get_worker_info()) else (0, 1)
        epoch, part = int(self.epoch), rank * workers + worker
        total = sum(shard["anchors"] for shard in self._shards)
        first, count = total * rank // ranks, math.ceil(total / ranks)
        pairs = self._share(
            epoch, range(first + count * worker // workers, first + count * (worker + 1) // workers)
        )
        if self._shuffle > 1:
            mixer = random.Random(f"{self._seed} {epoch} {part}")
            pairs = webdataset.shuffle(self._shuffle, initial=self._shuffle, rng=mixer)(pairs)
        for anchor, positive, class_id in pairs:
            yield self._view(anchor), self._view(positive), class_id

    def _share(self, epoch: int, wanted: range) -> Iterator[Pair]:
        """One stretch of the shuffled shards' anchors. So no worker or rank goes without."""
        start = 0
        for number in np.random.default_rng([self._seed, epoch]).permutation(len(self._shards)).tolist():
            count = self._shards[number]["anchors"]
            if anchors := range(max(0, wanted.start - start), min(count, wanted.stop - start)):
                yield from self._of_shard(epoch, number, anchors)
            start += count

    def _of_shard(self, epoch: int, number: int, anchors: range) -> Iterator[Pair]:
        """The pairs depend on the seed and the epoch, and not on who reads which anchors."""
        shard, first = self._shards[number], 0
        generator = np.random.default_rng([self._seed, epoch, number, 1])
        samples = read_shard(self._folder, shard)
        for (*_, class_id), track in groupby(
            samples, lambda s: (s[0]["video"], s[0]["object"], s[0]["class_id"])
        ):
            with SpooledTemporaryFile(TRACK_BYTES_IN_MEMORY) as file:
                steps, sizes = np.array([(fields["step"], file.write(jpeg)) for fields, jpeg in track]).T
                offsets = (sizes.cumsum() - sizes).tolist()
                partners = partners_of(np.zeros_like(steps), steps, self._pairs)
                drawn = zip(
                    partners.paired.tolist(), partners.pick(partners.paired, generator).tolist(), strict=True
                )
                for pair in (pair for place, pair in enumerate(drawn, first) if place in anchors):
                    jpegs = []
                    for place in pair:
                        file.seek(offsets[place])
                        jpegs.append(file.read(sizes[place]))
                    yield jpegs[0], jpegs[1], class_id
            first += len(partners.paired)
            if anchors.stop <= first < shard["anchors"]:  # whoever has its last anchor checks the shard
                return
