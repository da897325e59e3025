"""What passes from extract to shard: a file of JPEGs for each video, and a table of where each one lies.

A crop file holds its JPEGs end to end, followed by their sizes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from objectplay.core.errors import UserError
from objectplay.core.files import link_or_copy
from objectplay.pipeline.stages import tables

FOLDER, TABLE = "crops", "crops.parquet"
SIZE_TYPE = np.dtype("<u4")


@dataclass
class VideoCrops:
    """The crops to cut from one video, ordered by frame. One that several rates sample is here once."""

    video: str
    frames: np.ndarray
    rectangles: np.ndarray
    of_sample: np.ndarray  # for each of the video's samples, its place among the crops


def wanted_crops(samples: pa.Table) -> dict[str, VideoCrops]:
    """Each video's crops, in the order of the table that the boxes stage wrote."""
    wanted = {}
    rectangles = samples["crop"].combine_chunks().flatten().to_numpy().reshape(-1, 4)
    crops = np.column_stack([samples["frame"].to_numpy(), rectangles])
    for name, rows in tables.runs(samples, "video").items():
        distinct, of_sample = np.unique(crops[rows], axis=0, return_inverse=True)
        wanted[name] = VideoCrops(name, distinct[:, 0], distinct[:, 1:], of_sample)
    return wanted


def write(path: Path, jpegs: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        sizes = [file.write(jpeg) for jpeg in jpegs]
        file.write(np.array(sizes, SIZE_TYPE).tobytes())


def gather(
    wanted: Mapping[str, VideoCrops], files: Mapping[str, Path], encoding: dict[str, int], out: Path
) -> None:
    """Link each video's file into `out`, and write the table of each sample's file, offset and size."""
    (out / FOLDER).mkdir()
    names, offsets, sizes = {name: f"{files[name].stem}.bin" for name in wanted}, [], []
    for name, crops in wanted.items():
        file = files[name]
        length = file.stat().st_size - SIZE_TYPE.itemsize * len(crops.frames)
        size = np.fromfile(file, SIZE_TYPE, offset=max(0, length)).astype(np.int64)
        if length <= 0 or size.sum() != length:
            file.unlink()
            raise UserError(f"The saved crops of {name} were damaged. Run the command again.")
        offsets.append((size.cumsum() - size)[crops.of_sample])
        sizes.append(size[crops.of_sample])
        link_or_copy(file, out / FOLDER / names[name])
    of_sample = np.repeat(np.arange(len(wanted), dtype=np.int32), list(map(len, sizes)))
    column = pa.DictionaryArray.from_arrays(of_sample, list(names.values()))
    places = pa.table({"file": column, "offset": np.concatenate(offsets), "size": np.concatenate(sizes)})
    tables.save(out / TABLE, places, encoding)
