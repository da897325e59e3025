"""The confusion matrix, as a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from objectplay.training.evaluation.plot_labels import plot_labels, width_inches

MAX_NAMED_CLASSES, MAX_NUMBERED_CLASSES = 60, 20
NAME_INCHES = 2.2


def draw_confusion(truth: np.ndarray, predictions: np.ndarray, classes: Sequence[str], out: Path) -> None:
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
    axes.set(xlabel="predicted", ylabel="true", title="Linear probe, % of each class")
    if names:
        style: dict[str, Any] = {"fontproperties": font, "parse_math": False}
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", **style)
        axes.set_yticks(range(len(names)), names, **style)
    if len(classes) <= MAX_NUMBERED_CLASSES:
        for row, column in np.argwhere(shares >= 0.5):
            share = shares[row, column]
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", color="w" if share > 55 else "k")
    figure.savefig(out, dpi=110)
