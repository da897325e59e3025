"""Our pairs against webdataset and bare JPEG decoding: python -m benchmarks.pairs SHARDS/3fps"""

import io
import statistics
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import webdataset
from PIL import Image

import objectplay
from benchmarks.measure import interleave, print_table, ratio
from objectplay.training.data.index import own_rate
from objectplay.training.data.shards import Shards


def images_per_second(items: Iterable[object], images_in_each: int) -> float:
    started = time.perf_counter()
    return sum(images_in_each for _ in items) / (time.perf_counter() - started)


def main(folder: Path) -> None:
    """In one process, and all to RGB PIL images, but for OpenCV's arrays."""
    samples = Shards(folder, own_rate(folder)).samples("train")
    jpegs = [samples.jpeg(number) for number in range(len(samples))]
    tars, pairs = sorted(map(str, folder.glob("train-*.tar"))), objectplay.PairDataset(folder, gap=1)
    plain = webdataset.WebDataset(tars, shardshuffle=100).shuffle(1000).decode("pil").to_tuple("jpg", "cls")
    speeds = interleave(
        {
            "PairDataset": lambda: images_per_second((pairs[i] for i in range(len(pairs))), 2),
            "stream_pairs": lambda: images_per_second(objectplay.stream_pairs(folder, gap=1), 2),
            "webdataset": lambda: images_per_second(plain, 1),
            "Pillow alone": lambda: images_per_second((Image.open(io.BytesIO(j)).load() for j in jpegs), 1),
            "OpenCV alone": lambda: images_per_second(
                (cv2.imdecode(np.frombuffer(j, np.uint8), cv2.IMREAD_COLOR_RGB) for j in jpegs), 1
            ),
        },
        rounds=7,
    )
    peers = ("webdataset", "Pillow alone", "OpenCV alone")
    rows = (
        [name, f"{statistics.median(own):,.0f}", *(f"{ratio(own, speeds[peer]):.2f}" for peer in peers)]
        for name, own in speeds.items()
    )
    print_table(["", "Images a second", *(f"Against {peer}" for peer in peers)], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
