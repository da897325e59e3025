"""What the report's figures share."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from objectplay.training.evaluation.plot_labels import plot_labels

# Okabe and Ito's, which the colour-blind can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DASHES, MARKERS, GREY = ("-", "--", "-.", (0, (3, 1, 1, 1, 1, 1))), "osD^v", "#707070"
LABEL_INCHES, LEGEND_INCHES = 4.2, 3.4


def line_styles(names: Iterable[str]) -> dict[str, dict[str, object]]:
    return {
        name: {"color": COLOURS[n % len(COLOURS)], "linestyle": DASHES[n // len(COLOURS) % len(DASHES)]}
        for n, name in enumerate(dict.fromkeys(names))
    }


def finish(figure: Figure, panels: Sequence[Axes]) -> Figure:
    """With a legend of the labelled lines, unless there is only one."""
    for axes in panels:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    # A line's name is its gid, as matplotlib would hide a label that starts with an underscore.
    lines = {name: line for axes in panels for line in axes.lines if (name := line.get_gid())}
    for line in (line for axes in panels for line in axes.lines):
        line.set_gid(None)
    if len(lines) > 1:
        labels, font = plot_labels(list(lines), LEGEND_INCHES)
        legend = figure.legend(
            lines.values(), [" "] * len(lines), prop=font, loc="outside right upper", frameon=False
        )
        for text, label in zip(legend.texts, labels, strict=True):
            text.set_text(label)
        figure.set_figheight(max(figure.get_figheight(), 0.23 * len(lines) + 0.3))
        figure.set_figwidth(figure.get_figwidth() + legend.get_window_extent().width / figure.dpi)
    return figure
