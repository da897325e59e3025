"""neighbours.png: some test images, each beside the images that the encoder finds most like it."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

from objectplay.training.data.images import shard_reader
from objectplay.training.data.shards import Samples
from objectplay.training.evaluation.scores import Scores
from objectplay.training.knn import nearest

QUERIES, NEIGHBOURS, COLUMNS = 12, 5, 2
TILE, BORDER, GAP = 72, 4, 14
SAME, OTHER = "#009e73", "#d55e00"  # told apart by the colour-blind too


def draw_neighbours(train: Samples, test: Samples, scores: Scores, out: Path) -> None:
    """The queries are spread evenly over the test images, so they are the same for every encoder.

    Their neighbours are training images, each of another video, and marked by class. Without classes they are
    test images of other videos, and marked by object.
    """
    among, known, field = (
        (test, scores.features, "object") if scores.known is None else (train, scores.known, "class")
    )
    count = min(QUERIES, len(test))
    queries = np.argsort(test["class_id"], kind="stable")[
        ((np.arange(count) + 0.5) * len(test) / count).astype(int)
    ]
    cell, labels, videos = TILE + 2 * BORDER, among[field], among["video"]
    width, rows = (NEIGHBOURS + 1) * cell + 3 * GAP, -(-count // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * width - 2 * GAP, rows * (cell + BORDER)), "white")
    read_query, read_neighbour, pen = (
        shard_reader(test, TILE),
        shard_reader(among, TILE),
        ImageDraw.Draw(sheet),
    )
    for place, query in enumerate(queries):
        left, top = place // rows * width, place % rows * (cell + BORDER)
        sheet.paste(Image.fromarray(read_query(query)), (left + BORDER, top + BORDER))
        found = _from_other_videos(known, scores.features[query], videos, test["video"][query])
        for column, number in enumerate(found, start=1):
            same, x = labels[number] == test[field][query], left + GAP + column * cell
            tile = ImageOps.expand(
                Image.fromarray(read_neighbour(number)), BORDER - 1, SAME if same else OTHER
            )
            sheet.paste(tile, (x + 1, top + 1))
            if not same:  # for print in grey
                pen.polygon([(x + 1, top + 1), (x + 20, top + 1), (x + 1, top + 20)], OTHER)
    sheet.save(out, compress_level=1)


def _from_other_videos(known: Tensor, query: Tensor, videos: np.ndarray, own: str) -> list[int]:
    first_of: dict[str, int] = {own: -1}
    for number in nearest(known, query[None], len(known))[1][0].tolist():
        if first_of.setdefault(videos[number], number) == number and len(first_of) > NEIGHBOURS:
            break
    return list(first_of.values())[1:]
