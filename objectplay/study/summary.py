"""A study's tables, from the results of its runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from objectplay.core.files import read_csv, read_json
from objectplay.training.evaluation.intervals import interval


@dataclass
class Outcomes:
    """What became of one setting's seeds."""

    folders: list[Path]  # of the results that are finished and current
    failed: int
    planned: int

    @property
    def status(self) -> str:
        done = len(self.folders)
        counts = {"done": done, "failed": self.failed, "not run": self.planned - done - self.failed}
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)

    def metric(self, *names: str) -> tuple[float | None, float | None]:
        """Mean and sample standard deviation over seeds, of the first of these metrics that a run has."""
        found = (read_json(folder / "metrics.json") for folder in self.folders)
        values = [next(metrics[name] for name in names if name in metrics) for metrics in found]
        return float(np.mean(values)) if values else None, float(np.std(values, ddof=1)) if values[
            1:
        ] else None


@dataclass
class Setting:
    label: str
    series: str
    gap: float | None
    outcomes: Outcomes

    @cached_property
    def top1(self) -> tuple[float | None, float | None]:
        return self.outcomes.metric("head_top1", "top1")

    @cached_property
    def by_object(self) -> tuple[np.ndarray, np.ndarray]:
        """Each test object's top-1, averaged over seeds, and its number of images."""
        seeds = [read_csv(folder / "objects.csv") for folder in self.outcomes.folders]
        scores = [[float(row.get("head_top1", row["top1"])) for row in rows] for rows in seeds]
        return np.mean(scores, axis=0), np.array([int(row["images"]) for row in seeds[0]])

    @cached_property
    def interval(self) -> tuple[float, float]:
        return interval(*self.by_object)


@dataclass
class Table:
    name: str
    title: str
    shown: list[dict[str, str]] = field(default_factory=list)  # for people
    numbers: list[dict[str, object]] = field(default_factory=list)  # for programs
    settings: list[Setting] = field(default_factory=list)
    note: str = ""

    def mark_as_changed(self, overrides: str) -> None:
        """Say that the study was not run as it is written."""
        self.note = f"A shortened or changed study, run with {overrides}. {self.note}".strip()
        for numbers in self.numbers:
            numbers["shortened_or_changed_by"] = overrides

    def add_reference(self, label: str, top1: dict[str, float]) -> None:
        for setting, shown, numbers in zip(self.settings, self.shown, self.numbers, strict=True):
            numbers[label] = top1.get(setting.label)
            shown[label] = _plus_minus(top1.get(setting.label), None)


def accuracy_table(name: str, title: str, settings: Sequence[Setting]) -> Table:
    """Each setting's accuracy, and its paired difference from the first setting's."""
    table, first = Table(name, title, settings=list(settings)), settings[0]
    for setting in settings:
        knn = setting.outcomes.metric("knn_top1")
        bounds: tuple[float, ...] = setting.interval if setting.outcomes.folders else ()
        difference: tuple[float, ...] = ()
        if bounds and first.outcomes.folders and setting.outcomes.folders != first.outcomes.folders:
            gains, images = setting.by_object[0] - first.by_object[0], first.by_object[1]
            difference = (float(np.average(gains, weights=images)), *interval(gains, images))
        table.shown.append(
            {
                "Setting": setting.label,
                "Top-1": _plus_minus(*setting.top1),
                "95% interval": "{:.1f} to {:.1f}".format(*bounds) if bounds else "",
                f"Against {first.label}": "{:+.1f} ({:+.1f} to {:+.1f})".format(*difference)
                if difference
                else "",
                "kNN": _plus_minus(*knn),
                "Seeds": setting.outcomes.status,
            }
        )
        columns = (
            "top1",
            "top1_std",
            "low",
            "high",
            "difference",
            "difference_low",
            "difference_high",
            "knn",
            "knn_std",
        )
        values = (*setting.top1, *(bounds or [None] * 2), *(difference or [None] * 3), *knn)
        numbers = dict(zip(columns, values, strict=True))
        table.numbers.append({"setting": setting.label, **numbers, "seeds": setting.outcomes.status})
    if finished := next((setting for setting in settings if setting.outcomes.folders), None):
        images, metrics = finished.by_object[1], read_json(finished.outcomes.folders[0] / "metrics.json")
        table.note = (
            f"Scored on {images.sum():,} images of {len(images)} objects, of these classes: "
            f"{', '.join(metrics['classes_scored'])}."
        )
        if metrics["classes_not_scored"]:
            table.note += (
                f" Not scored, for want of a test object: {', '.join(metrics['classes_not_scored'])}."
            )
    return table


def transfer_table(name: str, title: str, cells: dict[str, dict[str, Outcomes]]) -> Table:
    """`cells` holds the outcomes by setting, then by data set."""
    table = Table(name, title)
    for label, datasets in cells.items():
        table.shown.append({"Setting": label})
        table.numbers.append({"setting": label})
        for dataset, outcomes in datasets.items():
            mean, std = outcomes.metric("top1")
            unfinished = f" ({outcomes.status})" if len(outcomes.folders) < outcomes.planned else ""
            table.shown[-1][dataset] = (_plus_minus(mean, std) + unfinished).strip()
            table.numbers[-1] |= {dataset: mean, f"{dataset}_std": std, f"{dataset}_seeds": outcomes.status}
        if not datasets:
            table.note = "Nothing to transfer to: list data sets under transfer.datasets in params.yaml."
    return table


def _plus_minus(mean: float | None, std: float | None) -> str:
    return "" if mean is None else f"{mean:.1f}" if std is None else f"{mean:.1f} ± {std:.1f}"
