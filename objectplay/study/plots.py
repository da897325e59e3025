"""The report's plots: accuracy against gap, and feature similarity against time gap."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from objectplay.core.files import read_csv
from objectplay.study.summary import Setting
from objectplay.training.evaluation.plot_labels import plot_labels

MARKERS = "osD^v"
LABEL_INCHES, GROUP_INCHES = 2.6, 1.3


def _colours(settings: Sequence[Setting]) -> dict[str, tuple[float, ...]]:
    series = dict.fromkeys(setting.series for setting in settings)
    return {name: colormaps["tab10"](number % 10) for number, name in enumerate(series)}


def _finish(figure: Figure, panels: Sequence[Axes]) -> Figure:
    for axes in panels:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    lines = {line.get_label(): line for axes in panels for line in axes.lines}
    labels, font = plot_labels(list(map(str, lines)), LABEL_INCHES)
    figure.legend(lines.values(), labels, prop=font, loc="outside right upper", frameon=False)
    return figure


def accuracy_against_gap(settings: Sequence[Setting]) -> Figure | None:
    """A line for each list of gaps, with its 95% intervals. The table's other settings are level lines."""
    done = [setting for setting in settings if setting.outcomes.folders]
    if all(setting.gap is None for setting in done):
        return None
    figure = Figure((8, 3.8), layout="constrained")
    axes = figure.subplots()
    for number, (series, colour) in enumerate(_colours(done).items()):
        own = [setting for setting in done if setting.series == series]
        for setting in (setting for setting in own if setting.gap is None):
            axes.axhline(setting.top1[0] or 0, color=colour, linestyle="--", linewidth=1, label=setting.label)
        if points := sorted((s.gap, s.top1[0], *s.interval) for s in own if s.gap is not None):
            gaps, means, low, high = np.array(points).T
            axes.plot(gaps, means, color=colour, marker=MARKERS[number % len(MARKERS)], label=series)
            axes.fill_between(gaps, low, high, color=colour, alpha=0.12, linewidth=0)
    axes.set(xlabel="gap (s)", ylabel="top-1 (%)", title="Accuracy against gap")
    return _finish(figure, [axes])


def similarity_against_gap(settings: Sequence[Setting], motions: dict[str, list[str]]) -> Figure | None:
    """A panel for each group of motions, and a line for each encoder. Longer training gaps are darker."""
    distinct: dict[Path, Setting] = {}  # gap 0 and self, say, are the same encoders
    for setting in (setting for setting in settings if setting.outcomes.folders):
        distinct.setdefault(setting.outcomes.folders[0], setting)
    if not (done := list(distinct.values())):
        return None
    group_of = {motion: group for group, members in motions.items() for motion in members}
    curves = [_similarities(setting, group_of) for setting in done]
    groups = sorted({group for curve in curves for group in curve})
    columns = min(len(groups), 3)
    rows = -(-len(groups) // columns)
    figure = Figure((3.5 + 4.5 * columns**0.6, max(3.8 * rows, 0.25 * len(done))), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    colours = _colours(done)
    names, font = plot_labels([group or "all" for group in groups], GROUP_INCHES)
    for axes, group, name in zip(panels, groups, names, strict=False):
        for setting, curve in zip(done, curves, strict=True):
            siblings = [other.label for other in done if other.series == setting.series]
            strength = 0.25 + 0.75 * (siblings.index(setting.label) + 1) / len(siblings)
            axes.plot(*curve[group], color=colours[setting.series], alpha=strength, label=setting.label)
        axes.set_xlabel("time between frames (s)")
        axes.set_title(f"Feature similarity,\n{name} videos", family=font.get_family())
    for unused in panels[len(groups) :]:
        unused.remove()
    panels[0].set_ylabel("cosine of centred features")
    return _finish(figure, list(panels[: len(groups)]))


def _similarities(setting: Setting, group_of: dict[str, str]) -> dict[str, tuple[list[float], list[float]]]:
    """For each group of motions, the gaps and the mean similarity over all pairs and seeds."""
    sums: dict[str, dict[float, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for folder in setting.outcomes.folders:
        for row in read_csv(folder / "similarity.csv"):
            group, pairs = group_of.get(row["motion"], row["motion"]), int(row["pairs"])
            sums[group][float(row["gap_seconds"])] += (pairs * float(row["similarity"]), pairs)
    return {
        group: (sorted(by_gap), [by_gap[gap][0] / by_gap[gap][1] for gap in sorted(by_gap)])
        for group, by_gap in sums.items()
    }
