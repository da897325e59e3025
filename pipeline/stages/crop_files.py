"""What passes from extract to shard: a file of JPEGs for each video, and a table of where each one lies.

A crop file holds its JPEGs end to end, followed by their sizes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from objectplay.core.atomic import link_or_copy
from objectplay.pipeline.stages import tables

FOLDER, TABLE = "crops", "crops.parquet"
SIZE_TYPE = np.dtype("<u4")


@dataclass
class VideoCrops:
    """The crops to cut from one video, ordered by frame. One that several rates sample is here once."""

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
        wanted[name] = VideoCrops(distinct[:, 0], distinct[:, 1:], of_sample)
    return wanted


def write(path: Path, jpegs: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        sizes = [file.write(jpeg) for jpeg in jpegs]
        file.write(np.array(sizes, SIZE_TYPE).tobytes())


def gather(
    wanted: Mapping[str, VideoCrops], files: Mapping[str, Path], encoding: dict[str, int], out: Path
) -> None:
    """Link each video's file into `out`, and write the table of each sample's file, offset and size."""
    (out / FOLDER).mkdir(exist_ok=True)
    offsets, sizes = [], []
    for name, crops in wanted.items():
        length = files[name].stat().st_size - SIZE_TYPE.itemsize * len(crops.frames)
        size = np.fromfile(files[name], SIZE_TYPE, offset=length).astype(np.int64)
        offsets.append((size.cumsum() - size)[crops.of_sample])
        sizes.append(size[crops.of_sample])
        link_or_copy(files[name], out / FOLDER / files[name].name)
    of_sample = np.repeat(np.arange(len(wanted), dtype=np.int32), list(map(len, sizes)))
    column = pa.DictionaryArray.from_arrays(of_sample, [files[name].name for name in wanted])
    places = pa.table({"file": column, "offset": np.concatenate(offsets), "size": np.concatenate(sizes)})
    tables.save(out / TABLE, places, encoding)
