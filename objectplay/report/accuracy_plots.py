"""Figures of accuracies, each with its interval, beside chance and the untrained encoder."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from objectplay.core.files import as_typed
from objectplay.report.outcomes import MEASURES, Accuracy, Setting
from objectplay.report.style import COLOURS, GREY, LABEL_INCHES, MARKERS, finish, line_styles
from objectplay.training.evaluation.plot_labels import plot_labels, width_inches

MAX_CLASSES_DRAWN = 60
LOG_AXIS_FROM = 8  # the ratio of the largest value to the smallest
AXIS_NAMES = {"pairs.gap": "gap (s)", "evaluate.label_fraction": "share of labels"}


def _numbers(accuracies: Sequence[Accuracy]) -> np.ndarray:
    """A row for each of Accuracy's fields, with NaN for None."""
    return np.array(accuracies, float).reshape(-1, len(Accuracy._fields)).T


def _dots(names: Sequence[str], columns: dict[str, list[Accuracy]]) -> Figure:
    labels, font = plot_labels(names, LABEL_INCHES)
    width = max(width_inches(label, font) for label in labels) + 0.4 + 2.4 * max(len(columns), 1.6)
    figure = Figure((width, max(1.6, 0.9 + 0.26 * len(names))), layout="constrained")
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    places = np.arange(len(names))
    for axes, (heading, accuracies) in zip(panels, columns.items(), strict=True):
        mean, _, low, high, untrained, chance = _numbers(accuracies)
        axes.hlines(places, low, high, COLOURS[0], clip_on=False)
        axes.plot(mean, places, "o", color=COLOURS[0], gid="encoder, 95% interval", clip_on=False, zorder=3)
        axes.plot(untrained, places, "x", color=COLOURS[1], gid="untrained", clip_on=False)
        axes.plot(chance, places, "|", color=GREY, markersize=12, gid="chance")
        axes.set(xlim=(0, 100), ylim=(len(names) - 0.5, -0.5), xlabel=f"{heading} (%)")
    panels[0].set_yticks(places, labels, fontproperties=font)
    return finish(figure, panels)


def scores(settings: Sequence[Setting]) -> Figure | None:
    """A panel for each accuracy, with a row for each setting."""
    measures = [measure for measure in MEASURES if any(measure in s.accuracies for s in settings)]
    columns = {MEASURES[m]: [s.accuracies.get(m, Accuracy()) for s in settings] for m in measures}
    return _dots([setting.label for setting in settings], columns) if columns else None


def classes(settings: Sequence[Setting]) -> Figure | None:
    """For one setting, a row for each class. For several, a heat map."""
    stored = list(dict.fromkeys(settings[0].outcomes.classes))
    if "top1" not in settings[0].accuracies or len(stored) > MAX_CLASSES_DRAWN:
        return None
    found = [[setting.outcomes.accuracy("top1", name) for name in stored] for setting in settings]
    names = list(map(as_typed, stored))
    if len(settings) == 1:
        return _dots(names, {"Top-1": found[0]})
    (rows, row_font), (columns, font) = (
        plot_labels([s.label for s in settings], LABEL_INCHES),
        plot_labels(names, 1.6),
    )
    left, below = (max(width_inches(t, f) for t in texts) for texts, f in ((rows, row_font), (columns, font)))
    figure = Figure(
        (left + 1 + max(2, 0.42 * len(names)), 0.7 * below + 0.7 + 0.28 * len(rows)), layout="constrained"
    )
    axes, means = figure.subplots(), np.array([_numbers(row)[0] for row in found])
    axes.pcolormesh(np.arange(len(names)), np.arange(len(rows)), means, cmap="Blues", vmin=0, vmax=100)
    for (row, column), mean in np.ndenumerate(means):
        axes.text(
            column, row, f"{mean:.0f}", ha="center", va="center", size=8, color="w" if mean > 55 else "k"
        )
    axes.set_xticks(
        range(len(names)), columns, fontproperties=font, rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(rows)), rows, fontproperties=row_font)
    axes.set(title="Top-1 of each class (%)", ylim=(len(rows) - 0.5, -0.5))
    return figure


def against(key: str, settings: Sequence[Setting]) -> Figure | None:
    """A line for each list of this key's values. Settings that come from no list are level lines."""
    if not (measure := next(iter(settings[0].accuracies), "")):
        return None
    drawn = [setting for setting in settings if setting.key in (key, "")]
    values: list = list(dict.fromkeys(str(s.value) for s in drawn if s.key))
    is_numeric = all(type(s.value) in (int, float) for s in drawn if s.key)
    places = {value: float(value) if is_numeric else place for place, value in enumerate(values)}
    figure = Figure((5, 3.6), layout="constrained")
    axes, styles = figure.subplots(), line_styles(setting.line or setting.label for setting in drawn)
    for number, (name, style) in enumerate(styles.items()):
        own = [setting for setting in drawn if (setting.line or setting.label) == name]
        if not own[0].key:
            axes.axhline(own[0].accuracies[measure].mean or 0, color=style["color"], ls="--", lw=1, gid=name)
            continue
        own.sort(key=lambda setting: places[str(setting.value)])
        x = [places[str(setting.value)] for setting in own]
        mean, _, low, high, untrained, _ = _numbers([setting.accuracies[measure] for setting in own])
        axes.plot(x, mean, marker=MARKERS[number % len(MARKERS)], gid=name, **style)  # type: ignore[arg-type]
        axes.fill_between(x, low, high, color=style["color"], alpha=0.1, linewidth=0)
        axes.plot(x, untrained, ":", color=style["color"], marker="x", markersize=4, linewidth=1)
    axes.plot([], [], ":", color="k", marker="x", markersize=4, linewidth=1, gid="untrained, by colour")
    axes.axhline(drawn[0].accuracies[measure].chance or 0, color=GREY, linewidth=1, gid="chance")
    _mark_values(axes, places, is_numeric)
    axes.set(
        xlabel=AXIS_NAMES.get(key, key.rpartition(".")[2].replace("_", " ")),
        ylabel=f"{MEASURES[measure]} (%)",
    )
    return finish(figure, [axes])


def _mark_values(axes: Axes, places: dict[str, float], is_numeric: bool) -> None:
    least, most = min(places.values()), max(places.values())
    if is_numeric and least > 0 and most >= LOG_AXIS_FROM * least:
        axes.set_xscale("log")
        axes.minorticks_off()
    labels, font = plot_labels(list(places), 1.4)
    is_crowded = sum(width_inches(label, font) + 0.1 for label in labels) > 4
    axes.set_xticks(list(places.values()), labels, fontproperties=font, rotation=45 * is_crowded)
