"""The shard stage: pack the crops as WebDataset shards, a folder for each rate.

The tars are written with the standard library, as importing `webdataset` would import torch.
"""

import json
import math
import os
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from objectplay.core.cache import is_intact
from objectplay.core.console import progress
from objectplay.core.errors import UserError
from objectplay.core.files import digest, sha256, write_json, write_text
from objectplay.pipeline.stages import crop_files, tables
from objectplay.pipeline.stages.card import FIELDS, data_card

FORMAT_VERSION = 1
LOADER_WORKERS = 8  # each gets as many shards as the others
SHARD_BYTES = 256 << 20
ORDER_SEED = 0
_BLANK = tarfile.TarInfo("").tobuf(tarfile.USTAR_FORMAT)
_BLANK_SUM = int(_BLANK[148:154], 8) - sum(_BLANK[124:135])


def shard(boxes: Path, crops: Path, out: Path, rates: Sequence[int]) -> None:
    """Write `out/<rate>fps/` for these rates, from the table of samples and the folder that extract wrote."""
    table, about = tables.load(boxes)
    places, encoding = tables.load(crops / crop_files.TABLE)
    for name in places.column_names:
        table = table.append_column(name, places[name])
    of_row = table["rate"].to_numpy()
    wanted = np.isin(of_row, rates)
    for name in table["file"].filter(wanted).unique().to_pylist():
        if not is_intact(file := crops / crop_files.FOLDER / name):
            raise UserError(f"{file} is damaged. Run `dvc repro --force extract` where the videos are.")
    with progress("shard", int(wanted.sum())) as advance:
        for rate in rates:
            folder = out / f"{rate}fps"
            folder.mkdir(parents=True)
            shards, samples = [], []
            for name, split, rows in _distribute(table.filter(of_row == rate)):
                samples.append(_write_tar(folder / name, rows, crops / crop_files.FOLDER, encoding["size"]))
                count = len(samples[-1])
                shards.append(
                    {"name": name, "split": split, "samples": count, "sha256": sha256(folder / name)}
                )
                advance(count)
            of_rate = pa.concat_tables(samples)
            pq.write_table(of_rate, folder / "samples.parquet")
            index: dict[str, Any] = {"format_version": FORMAT_VERSION, "rate": rate, **about}
            index["settings"] = encoding | about["settings"]
            index |= {"samples_sha256": sha256(folder / "samples.parquet"), "shards": shards}
            index["videos"] = index.pop("videos", {})  # the longest entry goes last
            write_text(folder / "README.md", data_card(index, of_rate))
            write_json(folder / "index.json", index)


def _distribute(table: pa.Table) -> Iterator[tuple[str, str, pa.Table]]:
    """Each shard's name, split and rows. Tracks go to the shards in a seeded order, so that classes mix."""
    for split in ("train", "test"):
        own = table.filter(table["split"].to_numpy() == split)
        videos, sizes = own["video"], own["size"].to_numpy()
        by_track = tables.runs(own, "key_stem").values()
        tracks = sorted(by_track, key=lambda rows: digest(ORDER_SEED, videos[rows.start].as_py()))
        size = sum(sizes[rows].sum() for rows in tracks)
        count = min(len(tracks), LOADER_WORKERS * math.ceil(size / SHARD_BYTES / LOADER_WORKERS))
        for number in range(count):
            yield f"{split}-{number:06}.tar", split, own.take(np.r_[tuple(tracks[number::count])])


def _with_jpegs(table: pa.Table, crops: Path) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Each sample's row, and its JPEG from the folder of crop files."""
    rows = (row for batch in table.to_batches(1024) for row in batch.to_pylist())
    for name, of_file in groupby(rows, itemgetter("file")):
        with (crops / name).open("rb") as file:
            for row in of_file:
                yield row, os.pread(file.fileno(), row["size"], row["offset"])


def _write_tar(path: Path, rows: pa.Table, crops: Path, size: int) -> pa.Table:
    """Write one shard, and return its rows of samples.parquet.

    If any sample has a mask, all have one, as Hugging Face's loader wants the same members in each.
    """
    keys, offsets, masks = [], [], defaultdict[str, list[int]](list)
    with path.open("wb", buffering=1 << 20) as tar:
        position = 0
        for row, jpeg in _with_jpegs(rows, crops):
            keys.append(key := f"{row['key_stem']}_{row['step']:06}")
            offsets.append(position + tarfile.BLOCKSIZE)
            position += tar.write(
                _member(f"{key}.jpg", jpeg)
                + _member(f"{key}.cls", b"%d" % row["class_id"])
                + _member(f"{key}.json", json.dumps({name: row[name] for name in FIELDS}).encode())
            )
            if "outline" in row:
                from objectplay.pipeline.media.outline import to_png  # only masks need OpenCV

                png = to_png(row["outline"], row["crop"], size)
                masks["mask_offset"].append(position + tarfile.BLOCKSIZE)
                masks["mask_size"].append(len(png))
                position += tar.write(_member(f"{key}.mask.png", png))
        tar.write(bytes(2 * tarfile.BLOCKSIZE))
    fields = {name: rows[name] for name in FIELDS}
    places = {"shard": [path.name] * len(keys), "offset": offsets, "size": rows["size"]}
    return pa.table({"key": keys, **fields, **places, **masks})


def _member(name: str, content: bytes) -> bytes:
    """Only a header's name, size and checksum vary, and `tarfile` takes ten times as long to fill them in."""
    encoded, size = name.encode(), b"%011o" % len(content)
    checksum = b"%06o" % (_BLANK_SUM + sum(encoded) + sum(size))
    header = (encoded.ljust(100, b"\0"), _BLANK[100:124], size, _BLANK[135:148], checksum, _BLANK[154:])
    return b"".join((*header, content, bytes(-len(content) % tarfile.BLOCKSIZE)))
