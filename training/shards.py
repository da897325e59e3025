"""Reading shards: the only thing that training knows of the pipeline."""

import os
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from common.errors import UserError, refuse_if_any
from common.files import digest, read_json, sha256

FORMAT_VERSION = 1


def rate_folders(path: Path) -> dict[int, Path]:
    """The finished folder of each rate. `path` is their parent, or one of them."""
    found = {}
    if (path / "index.json").exists():
        rate = read_json(path / "index.json")["rate"]
        found[rate] = path
        if path.resolve().name != f"{rate}fps":
            return found
        path = path.resolve().parent
    for folder in path.glob("*fps"):
        if folder.name[:-3].isdecimal():
            found.setdefault(int(folder.name[:-3]), folder)
    if not found:
        raise UserError(f"{path} holds no shards. Make them with `objectplay build`, or `dvc pull` them.")
    return dict(sorted(found.items()))


class Shards:
    """One rate's shards, checked against their index."""

    def __init__(self, path: Path, rate: int) -> None:
        folders = rate_folders(path)
        if rate not in folders:
            raise UserError(
                f"{path} has no shards at {rate} fps, only at {', '.join(map(str, folders))}. "
                f"Set pairs.fps to one of those, or build with {rate} in crops.rates."
            )
        self.rate, self.folder = rate, folders[rate]
        if not (self.folder / "index.json").exists():
            raise UserError(f"{self.folder} has no index.json, so its build did not finish. Build it again.")
        self.index = read_json(self.folder / "index.json")
        if self.index.get("format_version") != FORMAT_VERSION:
            raise UserError(
                f"{self.folder} has shard format {self.index.get('format_version')}, and this objectplay "
                f"reads format {FORMAT_VERSION}. Upgrade objectplay."
            )
        sums = {Path(shard["name"]).name: shard["sha256"] for shard in self.index["shards"]}
        self.digest = digest(sums)
        self._verify(sums | {"samples.parquet": self.index["samples_sha256"]})
        # Held open, so that a rebuild cannot swap the images under a running job.
        self.files = {name: os.open(self.folder / name, os.O_RDONLY) for name in sums}
        for descriptor in self.files.values():
            weakref.finalize(self, os.close, descriptor)
        self._table = pq.ParquetFile(self.folder / "samples.parquet").read()

    def _verify(self, sums: dict[str, str]) -> None:
        def fault(name: str) -> str:
            path = self.folder / name
            if not path.is_file():
                return f"{path} is missing."
            return "" if sha256(path) == sums[name] else f"{path} is damaged: its SHA-256 is not the index's."

        with ThreadPoolExecutor(4) as pool:
            refuse_if_any(list(filter(None, pool.map(fault, sums))), "Build or fetch the shards again.")

    def samples(self, split: str) -> "Samples":
        """A split's samples, in an order that does not depend on how they were packed."""
        ordered = self._table.sort_by([("video", "ascending"), ("step", "ascending")])
        return Samples(ordered, self).where("split", [split])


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
        """A number for each sample, the same where the field is the same."""
        return self._table[field].combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)

    def where(self, field: str, values: Iterable[str]) -> "Samples":
        wanted = set(values)
        mask = np.array([value in wanted for value in self[field]], bool)
        return Samples(self._table.filter(mask), self.shards)

    def jpeg(self, number: int) -> bytes:
        return os.pread(self.shards.files[self._tars[number]], self._sizes[number], self._offsets[number])
