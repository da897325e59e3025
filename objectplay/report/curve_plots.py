"""Figures with a line for each encoder: its training, and its features' similarity against time."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from objectplay.core.files import as_typed, read_csv
from objectplay.report.outcomes import Outcomes
from objectplay.report.style import finish, line_styles
from objectplay.training.evaluation.plot_labels import plot_labels

GROUP_INCHES = 2.2
CURVES = {"loss": "loss", "knn_top1": "kNN on validation objects (%)"}

Curve = tuple[list[float], list[float]]


def training(encoders: dict[str, Outcomes]) -> Figure | None:
    """Means over the seeds."""
    curves = {column: {name: _history(of, column) for name, of in encoders.items()} for column in CURVES}
    curves = {column: lines for column, lines in curves.items() if any(x for x, _ in lines.values())}
    if not curves:
        return None
    figure, styles = Figure((3.8 * len(curves), 3), layout="constrained"), line_styles(encoders)
    panels = figure.subplots(1, len(curves), squeeze=False)[0]
    for axes, (column, lines) in zip(panels, curves.items(), strict=True):
        for name, (x, y) in lines.items():
            if x:
                axes.plot(x, y, marker="." if len(x) < 20 else "", gid=name, **styles[name])
        axes.set(xlabel="epoch", ylabel=CURVES[column])
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return finish(figure, panels)


def _history(outcomes: Outcomes, column: str) -> Curve:
    values = defaultdict(list)
    for row in (row for one in outcomes.finished for row in read_csv(one.run / "history.csv")):
        if row.get(column):
            values[float(row["epoch"])].append(float(row[column]))
    return sorted(values), [float(np.mean(values[epoch])) for epoch in sorted(values)]


def similarity(encoders: dict[str, Outcomes], motions: dict[str, list[str]]) -> Figure:
    """A panel for each group of motions."""
    group_of = {motion: group for group, members in motions.items() for motion in members}
    curves = {name: _similarities(outcomes, group_of) for name, outcomes in encoders.items()}
    groups = sorted({group for curve in curves.values() for group in curve})
    columns = min(len(groups), 3)
    rows = -(-len(groups) // columns)
    figure, styles = Figure((1.4 + 2.8 * columns, 3 * rows), layout="constrained"), line_styles(encoders)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    titles, font = plot_labels(groups, GROUP_INCHES)
    for axes, group, title in zip(panels, groups, titles, strict=False):
        for name, curve in curves.items():
            axes.plot(*curve[group], gid=name, **styles[name])
        axes.set_xlabel("time between frames (s)")
        axes.set_title(title, fontproperties=font)
    for unused in panels[len(groups) :]:
        unused.remove()
    panels[0].set_ylabel("cosine of centred features")
    return finish(figure, list(panels[: len(groups)]))


def _similarities(outcomes: Outcomes, group_of: dict[str, str]) -> dict[str, Curve]:
    """For each group of motions, the gaps and the mean similarity over all pairs and seeds."""
    sums: dict[str, dict[float, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for one in outcomes.finished:
        for row in read_csv(one.results / "similarity.csv"):
            motion, pairs = as_typed(row["motion"]), int(row["pairs"])
            sums[group_of.get(motion, motion)][float(row["gap_seconds"])] += (
                pairs * float(row["similarity"]),
                pairs,
            )
    return {
        group: (sorted(by_gap), [by_gap[gap][0] / by_gap[gap][1] for gap in sorted(by_gap)])
        for group, by_gap in sums.items()
    }
