"""Pairs from shards that are read once, in order: a webdataset pipeline."""

import os
import random
import warnings
from collections.abc import Iterator
from itertools import groupby
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import torch.distributed
import webdataset
from torch.utils.data import IterableDataset, get_worker_info

from objectplay.core.errors import UserError
from objectplay.core.locations import Location, location
from objectplay.core.settings import validated
from objectplay.training.data.index import read_index
from objectplay.training.data.pair_dataset import Epoch, Transform, Viewer, checked_split
from objectplay.training.data.pairing import partners_of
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
    each worker mixes. The other arguments are PairDataset's. Workers and ranks share the anchors evenly.
    """
    if positive in ("object", "class"):
        raise UserError(
            f"A stream meets one video at a time, so it cannot pair by {positive}. Use PairDataset."
        )
    folder = location(shards).absolute()
    if not (folder / "index.json").is_file():
        raise UserError(f"{folder} has no index.json. Give one rate's folder of shards, such as shards/3fps.")
    index = read_index(folder)
    given = {"positive": positive, "fps": index["rate"], "gap": "any" if gap is None else gap, "mode": mode}
    listed = [shard for shard in index["shards"] if shard["split"] == checked_split(split)]
    if not listed:
        raise UserError(f"{folder} has no {split} shards.")
    stream = PairStream(
        _Pairs(folder, listed, validated(Pairs, given, "stream_pairs"), seed, shuffle, transform)
    )
    stream.classes = index["classes"]
    return stream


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
        seed: int,
        shuffle: int,
        transform: Transform | None,
    ) -> None:
        self._folder, self._shards, self._pairs = folder, shards, pairs.canonical()
        self._view = Viewer(transform)
        self._seed, self._shuffle, self.epoch = seed, shuffle, Epoch()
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
        pairs = self._share(epoch, part, ranks * workers)
        if self._shuffle > 1:
            mixer = random.Random(f"{self._seed} {epoch} {part}")
            pairs = webdataset.shuffle(self._shuffle, initial=self._shuffle, rng=mixer)(pairs)
        for anchor, positive, class_id in pairs:
            yield self._view(anchor), self._view(positive), class_id

    def _share(self, epoch: int, part: int, parts: int) -> Iterator[Pair]:
        """One of equal stretches of the shuffled shards' samples. So no worker or rank goes without."""
        total, found = sum(shard["samples"] for shard in self._shards), 0
        wanted, start = range(total * part // parts, total * (part + 1) // parts), 0
        for number in np.random.default_rng([self._seed, epoch]).permutation(len(self._shards)).tolist():
            count = self._shards[number]["samples"]
            if anchors := range(max(0, wanted.start - start), min(count, wanted.stop - start)):
                for pair in self._of_shard(epoch, number, anchors):
                    found += 1
                    yield pair
            start += count
        if wanted and not found:
            message = f"None of {len(wanted):,} anchors has a partner at a gap of {self._pairs.gap}."
            if parts == 1:
                raise UserError(message)
            warnings.warn(message, stacklevel=1)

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
                for pair in (pair for pair in drawn if first + pair[0] in anchors):
                    jpegs = []
                    for place in pair:
                        file.seek(offsets[place])
                        jpegs.append(file.read(sizes[place]))
                    yield jpegs[0], jpegs[1], class_id
            first += len(steps)
            if anchors.stop <= first < shard["samples"]:  # whoever has its last anchor checks the shard
                return
