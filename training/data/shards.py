"""Reading shards: the only thing that training knows of the pipeline."""

import os
import resource
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.training.data.index import (
    checksums,
    named_rate,
    rate_folders,
    read_index,
    shards_identity,
    task_of,
)
from objectplay.training.data.verified import verified

SPARE_DESCRIPTORS = 256
_MASK_PLACES = ("mask_offset", "mask_size")  # only in shards that have masks


class Shards:
    """One rate's shards, checked against their index. Those at a URL are downloaded, once."""

    def __init__(self, path: Location, rate: int) -> None:
        if (named := named_rate(path)) and named != rate:
            raise UserError(f"{path} holds the shards of {named} fps, not {rate}. Give the folder above it.")
        folders = {rate: path} if named else rate_folders(path)
        if rate not in folders:
            raise UserError(
                f"{path} has no shards at {rate} fps, only at {', '.join(map(str, folders))}. "
                f"Set pairs.fps to one of those, or build with {rate} in crops.rates."
            )
        self.rate, self.folder = rate, folders[rate]
        self.index = read_index(self.folder)
        sums, self.identity = checksums(self.index), shards_identity(self.index)
        _allow_open_files(len(sums))
        with verified(self.folder, sums | {"samples.parquet": self.index["samples_sha256"]}) as local:
            # Held open, so that a rebuild cannot swap the images under a running job.
            self.files = {name: os.open(local / name, os.O_RDONLY) for name in sums}
            self._table = pq.ParquetFile(local / "samples.parquet").read()
        for descriptor in self.files.values():
            weakref.finalize(self, os.close, descriptor)

    def __getstate__(self) -> tuple[Location, int, str]:
        """Open files do not travel. Another process opens them again."""
        return self.folder, self.rate, self.identity

    def __setstate__(self, state: tuple[Location, int, str]) -> None:
        folder, rate, identity = state
        Shards.__init__(self, folder, rate)
        if self.identity != identity:
            raise UserError(f"{folder} has been built again since it was opened. Start again.")

    @property
    def has_classes(self) -> bool:
        return self.index["classes"] != [""]

    @property
    def task(self) -> str:
        return task_of(self.index)

    def samples(self, *splits: str) -> "Samples":
        """These splits' samples, in an order that does not depend on how they were packed."""
        ordered = self._table.sort_by([(field, "ascending") for field in ("video", "object", "step")])
        return Samples(ordered, self).where("split", splits)


def _allow_open_files(count: int) -> None:
    """Raise this process's limit, which macOS sets to 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = len(os.listdir("/dev/fd")) + count + SPARE_DESCRIPTORS  # noqa: PTH208
    if soft != resource.RLIM_INFINITY and soft < needed:
        allowed = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


class Samples:
    """Rows of samples.parquet, and their JPEGs."""

    def __init__(self, table: pa.Table, shards: Shards) -> None:
        self._table, self.shards = table, shards
        self._tars, self._offsets, self._sizes = self["shard"], self["offset"], self["size"]
        self._masks = [self[name] for name in _MASK_PLACES if name in table.column_names]

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, field: str) -> np.ndarray:
        return self._table[field].to_numpy()

    def names(self, field: str) -> list[str]:
        return sorted(self._table[field].unique().to_pylist())

    def codes(self, field: str) -> np.ndarray:
        """A number for each sample, equal where the field is. A `track` is one object in one video."""
        if field == "track":
            return np.unique(self.codes("video") * len(self) + self.codes("object"), return_inverse=True)[1]
        return self._table[field].combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)

    def where(self, field: str, values: Iterable[str]) -> "Samples":
        wanted = set(values)
        return self.filter(np.array([value in wanted for value in self[field]], bool))

    def filter(self, mask: np.ndarray) -> "Samples":
        return Samples(self._table.filter(mask), self.shards)

    def fields(self) -> pa.Table:
        """Each sample's key and fields, without its place in the tars."""
        places = {"shard", "offset", "size", *_MASK_PLACES}
        return self._table.select([name for name in self._table.column_names if name not in places])

    def row(self, number: int) -> dict[str, Any]:
        return self._table.slice(number, 1).to_pylist()[0]

    def video_contents(self) -> dict[str, str]:
        """A digest of each video's content, by its name. The first release's shards have none."""
        known = self.shards.index.get("videos", {})
        return {name: known[name] for name in self.names("video") if name in known}

    def jpeg(self, number: int) -> bytes:
        return os.pread(self.shards.files[self._tars[number]], self._sizes[number], self._offsets[number])

    def mask_png(self, number: int) -> bytes | None:
        if not self._masks:
            return None
        offsets, sizes = self._masks
        return os.pread(self.shards.files[self._tars[number]], sizes[number], offsets[number])
