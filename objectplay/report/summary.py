"""A report's tables, from the results of its runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from objectplay.core.files import as_typed
from objectplay.report.outcomes import MEASURES, Accuracy, Outcomes, Setting
from objectplay.training.evaluation.intervals import interval, wilson_interval

# The CSV columns of each accuracy's fields. Top-1's are the plainest.
_COLUMNS = {
    "top1": ("top1", "top1_std", "low", "high", "untrained", "chance"),
    **{f"{n}_top1": (n, *(f"{n}_{part}" for part in Accuracy._fields[1:])) for n in ("knn", "instance")},
}


@dataclass
class Table:
    name: str
    title: str
    shown: list[dict[str, str]] = field(default_factory=list)  # for people
    numbers: list[dict[str, object]] = field(default_factory=list)  # for programs
    settings: list[Setting] = field(default_factory=list)
    note: str = ""
    details: list["Table"] = field(default_factory=list)  # the other accuracies, and each class's

    def mark_as_changed(self, overrides: str) -> None:
        """Say that the study was not run as it is written."""
        for table in (self, *self.details):
            table.note = f"A shortened or changed study, run with {overrides}. {table.note}".strip()
            for numbers in table.numbers:
                numbers["shortened_or_changed_by"] = overrides

    def add_reference(self, label: str, top1: dict[str, float]) -> None:
        for setting, shown, numbers in zip(self.settings, self.shown, self.numbers, strict=True):
            numbers[label] = top1.get(setting.label)
            shown[label] = _number(top1.get(setting.label))


def accuracy_table(name: str, title: str, settings: Sequence[Setting]) -> Table:
    """A table for each accuracy that the runs have. The CSV file of the first has them all."""
    measures = [m for m in MEASURES if any(m in setting.accuracies for setting in settings)] or ["top1"]
    table, *others = (_of_measure(measure, settings) for measure in measures)
    for other in others:
        for numbers, more in zip(table.numbers, other.numbers, strict=True):
            numbers |= {column: value for column, value in more.items() if column not in numbers}
        other.name = f"{name}-{other.name}"
    table.name, table.title, table.settings, table.details = name, title, list(settings), others
    if done := [setting for setting in settings if setting.outcomes.finished]:
        images, metrics = done[0].outcomes.images, done[0].outcomes.metrics[0]
        table.note = f"Scored on {images.sum():,} images of {len(images)} objects"
        if classes := metrics["classes_scored"]:
            table.note += f", of these classes: {', '.join(classes)}"
            table.details.append(_of_classes(f"{name}-classes", done))
        if left_out := metrics["classes_not_scored"]:
            table.note += f". Not scored, for want of a test object: {', '.join(left_out)}"
        table.note += "."
    return table


def _of_measure(measure: str, settings: Sequence[Setting]) -> Table:
    """Each setting's accuracy, and its paired difference from the first setting's."""
    table, first = Table(measure.removesuffix("_top1"), MEASURES[measure]), settings[0]
    for setting in settings:
        accuracy = setting.accuracies.get(measure, Accuracy())
        difference = _difference(measure, setting, first)
        shown = {
            "Setting": setting.label,
            "Ran with": setting.differences,
            **_cells(MEASURES[measure], accuracy),
        }
        if len(settings) > 1:
            shown[f"Against {first.label}"] = (
                "{:+.1f} ({:+.1f} to {:+.1f})".format(*difference) if difference else ""
            )
        if not any(other.differences for other in settings):
            del shown["Ran with"]
        table.shown.append(shown | {"Seeds": setting.outcomes.status})
        numbers: dict[str, object] = {
            "setting": setting.label,
            **dict(zip(_COLUMNS[measure], accuracy, strict=True)),
        }
        numbers |= zip(
            ("difference", "difference_low", "difference_high"), difference or [None] * 3, strict=True
        )
        table.numbers.append(numbers | {"seeds": setting.outcomes.status, "ran_with": setting.differences})
    return table


def _difference(measure: str, setting: Setting, first: Setting) -> tuple[float, ...]:
    ours, theirs = setting.outcomes, first.outcomes
    if (
        measure not in setting.accuracies
        or measure not in first.accuracies
        or ours.finished == theirs.finished
    ):
        return ()
    gains = ours.by_object(measure).mean(axis=0) - theirs.by_object(measure).mean(axis=0)
    gains, images = gains[~np.isnan(gains)], ours.images[~np.isnan(gains)]
    return (float(np.average(gains, weights=images)), *interval(gains, images)) if len(gains) > 1 else ()


def _of_classes(name: str, settings: Sequence[Setting]) -> Table:
    table = Table(name, "Top-1 of each class", note="A class with one test object has no interval.")
    for setting in settings:
        for stored in dict.fromkeys(setting.outcomes.classes):
            accuracy, class_name = setting.outcomes.accuracy("top1", stored), as_typed(stored)
            objects = int((setting.outcomes.classes == stored).sum())
            own = {"Setting": setting.label} if len(settings) > 1 else {}
            table.shown.append(
                own | {"Class": class_name, "Objects": str(objects), **_cells("Top-1", accuracy)}
            )
            numbers = dict(zip(_COLUMNS["top1"], accuracy, strict=True))
            table.numbers.append(
                {"setting": setting.label, "class": class_name, "objects": objects, **numbers}
            )
    return table


def transfer_table(name: str, title: str, cells: dict[str, dict[str, Outcomes]]) -> Table:
    """`cells` holds the outcomes by setting, then by data set."""
    table, chances = Table(name, title), {}
    for label, datasets in cells.items():
        table.shown.append({"Setting": label})
        table.numbers.append({"setting": label})
        for dataset, outcomes in datasets.items():
            found, text = Accuracy(), ""
            if values := [metrics["top1"] for metrics in outcomes.metrics]:
                mean, first = float(np.mean(values)), outcomes.metrics[0]
                std = float(np.std(values, ddof=1)) if values[1:] else None
                found = Accuracy(
                    mean, std, *wilson_interval(mean, first["n_test"]), None, 100 / first["n_classes"]
                )
                text, chances[dataset] = f"{_plus_minus(found)} ({_bounds(found)})", found.chance
            unfinished = f" ({outcomes.status})" if len(values) < outcomes.planned else ""
            table.shown[-1][dataset] = (text + unfinished).strip()
            table.numbers[-1] |= {dataset: found.mean, f"{dataset}_seeds": outcomes.status}
            table.numbers[-1] |= {
                f"{dataset}_{part}": getattr(found, part) for part in ("std", "low", "high", "chance")
            }
        if not datasets:
            table.note = "Nothing to transfer to: list data sets under transfer.datasets in params.yaml."
    if chances:
        levels = ", ".join(f"{chance:.1f} on {dataset}" for dataset, chance in chances.items())
        table.note = f"In brackets, the 95% Wilson interval over the test images. Chance is {levels}."
    return table


def _cells(heading: str, accuracy: Accuracy) -> dict[str, str]:
    return {
        heading: _plus_minus(accuracy),
        "95% interval": _bounds(accuracy),
        "Untrained": _number(accuracy.untrained),
        "Chance": _number(accuracy.chance),
    }


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}"


def _plus_minus(accuracy: Accuracy) -> str:
    return " ± ".join(filter(None, map(_number, accuracy[:2])))


def _bounds(accuracy: Accuracy) -> str:
    return " to ".join(filter(None, map(_number, (accuracy.low, accuracy.high))))
