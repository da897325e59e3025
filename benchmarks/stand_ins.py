"""Shards of any size for timing, packed by the product's own shard stage. Needs no video library."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from objectplay.pipeline.stages import crop_files, tables
from objectplay.pipeline.stages.shard import shard

CLASSES, PICTURES, VIDEO_LENGTH = 4, 64, 16


def _ring(number: int, random: np.random.Generator) -> bytes:
    blotches = random.integers(60, 200, (24, 24, 3), np.uint8)
    image = cv2.resize(blotches, (224, 224), interpolation=cv2.INTER_CUBIC)
    cv2.circle(image, (112, 112), 25 * (1 + number % CLASSES), (255, 255, 255), 16)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def write_crops(
    folder: Path, content: bytes, offsets: Sequence[int], sizes: Sequence[int], side: int
) -> None:
    """What extract would have written, with all the JPEGs in one file."""
    (folder / crop_files.FOLDER).mkdir(exist_ok=True)
    name = f"{xxh3_128_hexdigest(content)}.bin"
    (folder / crop_files.FOLDER / name).write_bytes(content)
    places = pa.table({"file": [name] * len(sizes), "offset": offsets, "size": sizes})
    tables.save(folder / crop_files.TABLE, places, {"size": side})


def write_shards(out: Path, count: int, test_share: float = 0.1, jpegs: Sequence[bytes] = ()) -> Path:
    """`count` training samples at 1 fps and 224 px, which cycle through JPEGs of about a real crop's size."""
    random = np.random.default_rng(0)
    jpegs = jpegs or [_ring(number, random) for number in range(PICTURES)]
    sizes = np.array([len(jpeg) for jpeg in jpegs])
    first_test = -(-count // VIDEO_LENGTH) * VIDEO_LENGTH
    numbers = np.concatenate([np.arange(count), first_test + np.arange(int(count * test_share))])
    video, step = np.divmod(numbers, VIDEO_LENGTH)
    label, names = video % CLASSES, video.astype(str)
    rows = {
        **dict.fromkeys(["object", "video"], names),
        "key_stem": np.char.zfill(names, 12),
        **dict.fromkeys(["motion", "box_source"], [""] * len(step)),
        **dict.fromkeys(["box", "crop"], [[0, 0, 224, 224]] * len(step)),
        **{"step": step, "frame": step, "timestamp": step * 1.0, "rate": np.ones_like(step)},
        **{
            "class": label.astype(str),
            "class_id": label,
            "split": np.where(numbers < count, "train", "test"),
        },
    }
    picture = label + CLASSES * random.integers(len(jpegs) // CLASSES, size=len(label))
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        note = {"classes": list(map(str, range(CLASSES))), "source": "", "credit": "", "settings": {}}
        tables.save(folder / "boxes.parquet", pa.table(rows), note)
        write_crops(folder, b"".join(jpegs), (sizes.cumsum() - sizes)[picture], sizes[picture], 224)
        shard(folder / "boxes.parquet", folder, out, [1])
    return out
