"""An evaluation's pictures: test images beside their nearest neighbours, and the confusion matrix."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

from objectplay.training.data.images import shard_reader
from objectplay.training.data.shards import Samples
from objectplay.training.evaluation.plot_labels import plot_labels, width_inches
from objectplay.training.evaluation.scores import Scores
from objectplay.training.knn import nearest

QUERIES, NEIGHBOURS, COLUMNS = 12, 5, 2
TILE, BORDER, GAP = 72, 4, 14
SAME, OTHER = "#009e73", "#d55e00"  # told apart by the colour-blind too
MAX_NAMED_CLASSES, MAX_NUMBERED_CLASSES = 60, 20
NAME_INCHES = 2.2
MISTAKE_ROWS, TILES_A_SIDE, MISTAKE_TILE = 12, 3, 128


def draw_neighbours(train: Samples, test: Samples, scores: Scores, out: Path) -> None:
    """The queries are spread evenly over the test images, so they are the same for every encoder.

    Their neighbours are training images, each of another video, and marked by class. Without classes they are
    test images of other videos, and marked by object.
    """
    among, gallery, field = (
        (test, scores.features, "object") if scores.gallery is None else (train, scores.gallery, "class")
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
        found = _from_other_videos(gallery, scores.features[query], videos, test["video"][query])
        for column, number in enumerate(found, start=1):
            same, x = labels[number] == test[field][query], left + GAP + column * cell
            tile = ImageOps.expand(
                Image.fromarray(read_neighbour(number)), BORDER - 1, SAME if same else OTHER
            )
            sheet.paste(tile, (x + 1, top + 1))
            if not same:  # for print in grey
                pen.polygon([(x + 1, top + 1), (x + 20, top + 1), (x + 1, top + 20)], OTHER)
    sheet.save(out, compress_level=1)


def _from_other_videos(gallery: Tensor, query: Tensor, videos: np.ndarray, own: str) -> list[int]:
    first_of: dict[str, int] = {own: -1}
    for number in nearest(gallery, query[None], len(gallery))[1][0].tolist():
        if first_of.setdefault(videos[number], number) == number and len(first_of) > NEIGHBOURS:
            break
    return list(first_of.values())[1:]


def draw_mistakes(
    test: Samples, gallery: Samples, rows: Sequence[tuple[np.ndarray, np.ndarray]], out: Path
) -> None:
    """A row for each pair of objects: held-out images of one on the left, and the other's on the right."""
    pitch = MISTAKE_TILE + BORDER
    half = TILES_A_SIDE * pitch + GAP
    sheet = Image.new("RGB", (2 * half, len(rows) * pitch), "white")
    for side, samples in enumerate((test, gallery)):
        read = shard_reader(samples, MISTAKE_TILE)
        for row, numbers in enumerate(rows):
            for column, number in enumerate(numbers[side]):
                sheet.paste(Image.fromarray(read(number)), (side * half + column * pitch, row * pitch))
    sheet.save(out, compress_level=1)


def draw_confusion(
    truth: np.ndarray, predictions: np.ndarray, classes: Sequence[str], out: Path, title: str
) -> None:
    """Each row shows, in per cent, what a class was taken for, over all repeats of the probe."""
    if not predictions.size:  # DVC wants the file all the same
        figure = Figure((4, 1))
        figure.text(0.5, 0.5, "The videos have no classes.", ha="center")
        figure.savefig(out)
        return
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (np.broadcast_to(truth, predictions.shape), predictions), 1)
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    names, font = plot_labels(classes if len(classes) <= MAX_NAMED_CLASSES else [], NAME_INCHES)
    longest = max((width_inches(name, font) for name in names), default=0)
    side = min(3 + 0.3 * len(classes), 14) + max(longest - 1, 0)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    axes.set(xlabel="predicted", ylabel="true", title=title)
    if names:
        style: dict[str, Any] = {"fontproperties": font, "parse_math": False}
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", **style)
        axes.set_yticks(range(len(names)), names, **style)
    if len(classes) <= MAX_NUMBERED_CLASSES:
        for row, column in np.argwhere(shares >= 0.5):
            share = shares[row, column]
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", color="w" if share > 55 else "k")
    figure.savefig(out, dpi=110)
