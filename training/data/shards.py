"""Reading shards: the only thing that training knows of the pipeline."""

import os
import resource
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from objectplay.core.errors import UserError, refuse_if_any
from objectplay.core.files import sha256
from objectplay.training.data.index import checksums, rate_folders, read_index, shards_digest

SPARE_DESCRIPTORS = 256


class Shards:
    """One rate's shards, checked against their index.

    Every file must be there. `hashed` picks the tars whose SHA-256 is checked, so that processes that read
    the same shards can share that work.
    """

    def __init__(self, path: Path, rate: int, *, hashed: slice = slice(None)) -> None:
        folders = rate_folders(path)
        if rate not in folders:
            raise UserError(
                f"{path} has no shards at {rate} fps, only at {', '.join(map(str, folders))}. "
                f"Set pairs.fps to one of those, or build with {rate} in crops.rates."
            )
        self.rate, self.folder = rate, folders[rate]
        self.index = read_index(self.folder)
        sums, self.digest = checksums(self.index), shards_digest(self.index)
        to_hash = dict(list(sums.items())[hashed]) | {"samples.parquet": self.index["samples_sha256"]}
        self._verify(dict.fromkeys(sums, "") | to_hash)
        # Held open, so that a rebuild cannot swap the images under a running job.
        _allow_open_files(len(sums))
        self.files = {name: os.open(self.folder / name, os.O_RDONLY) for name in sums}
        for descriptor in self.files.values():
            weakref.finalize(self, os.close, descriptor)
        self._table = pq.ParquetFile(self.folder / "samples.parquet").read()

    def __getstate__(self) -> tuple[Path, int, str]:
        """Open files do not travel. Another process opens them again, without hashing the tars once more."""
        return self.folder, self.rate, self.digest

    def __setstate__(self, state: tuple[Path, int, str]) -> None:
        folder, rate, digest = state
        Shards.__init__(self, folder, rate, hashed=slice(0))
        if self.digest != digest:
            raise UserError(f"{folder} has been built again since it was opened. Start again.")

    @property
    def has_classes(self) -> bool:
        return self.index["classes"] != [""]

    def _verify(self, sums: dict[str, str]) -> None:
        def fault(name: str) -> str:
            path = self.folder / name
            if not path.is_file():
                return f"{path} is missing."
            if sums[name] and sha256(path) != sums[name]:
                return f"{path} is damaged: its SHA-256 is not the index's."
            return ""

        with ThreadPoolExecutor(4) as pool:
            refuse_if_any(list(filter(None, pool.map(fault, sums))), "Build or fetch the shards again.")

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
        return self._table.drop_columns(["shard", "offset", "size"])

    def row(self, number: int) -> dict[str, Any]:
        return self._table.slice(number, 1).to_pylist()[0]

    def video_contents(self) -> dict[str, str]:
        """A digest of each video's content, by its name. The first release's shards have none."""
        known = self.shards.index.get("videos", {})
        return {name: known[name] for name in self.names("video") if name in known}

    def jpeg(self, number: int) -> bytes:
        return os.pread(self.shards.files[self._tars[number]], self._sizes[number], self._offsets[number])
