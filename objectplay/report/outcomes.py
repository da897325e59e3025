"""What became of a setting: its seeds' results, and the accuracies that they give together."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from objectplay.core.files import read_csv, read_json
from objectplay.training.evaluation.intervals import interval

# Each accuracy by its name in metrics.json, with its heading.
MEASURES = {"top1": "Top-1", "knn_top1": "kNN", "instance_top1": "Instance"}
_CHANCE = {"top1": "chance_top1", "knn_top1": "chance_top1", "instance_top1": "chance_instance_top1"}


class Finished(NamedTuple):
    run: Path
    results: Path


class Accuracy(NamedTuple):
    """In per cent. None where there is too little to say."""

    mean: float | None = None
    std: float | None = None  # over seeds
    low: float | None = None  # of the 95% interval
    high: float | None = None
    untrained: float | None = None
    chance: float | None = None


@dataclass
class Outcomes:
    finished: list[Finished]  # the seeds whose results are current
    failed: int
    planned: int

    @property
    def status(self) -> str:
        done = len(self.finished)
        counts = {"done": done, "failed": self.failed, "not run": self.planned - done - self.failed}
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        return [read_json(one.results / "metrics.json") for one in self.finished]

    @cached_property
    def _objects(self) -> list[list[dict[str, str]]]:
        return [read_csv(one.results / "objects.csv") for one in self.finished]

    @cached_property
    def classes(self) -> np.ndarray:
        """Of each test object, as it is in the CSV file."""
        return np.array([row["class"] for rows in self._objects[:1] for row in rows], object)

    @cached_property
    def images(self) -> np.ndarray:
        return np.array([int(row["images"]) for rows in self._objects[:1] for row in rows])

    def by_object(self, measure: str) -> np.ndarray:
        """Seeds × test objects; NaN where it does not apply. A supervised run has its own classifier."""
        return np.array(
            [
                [float(row.get(f"head_{measure}") or row.get(measure) or "nan") for row in rows]
                for rows in self._objects
            ]
        )

    def accuracy(self, measure: str, class_name: str | None = None) -> Accuracy:
        if not self.finished:
            return Accuracy()
        scores = self.by_object(measure)
        chosen = ~np.isnan(scores[0]) & (class_name is None or self.classes == class_name)
        if not chosen.any():
            return Accuracy()

        def of_seeds(name: str) -> np.ndarray:
            return np.average(self.by_object(name)[:, chosen], axis=1, weights=self.images[chosen])

        means = of_seeds(measure)
        # One object cannot be resampled.
        bounds = (
            interval(scores.mean(axis=0)[chosen], self.images[chosen]) if chosen.sum() > 1 else (None, None)
        )
        baselines = (float(of_seeds(name).mean()) for name in (f"untrained_{measure}", _CHANCE[measure]))
        return Accuracy(
            float(means.mean()), float(means.std(ddof=1)) if len(means) > 1 else None, *bounds, *baselines
        )


@dataclass
class Setting:
    """A row of a table. Where a list of values made it, it is a point of a line."""

    label: str
    outcomes: Outcomes
    differences: str = ""  # from the table's other rows, in what it ran with
    encoder: str = ""  # its label without what only the evaluation depends on
    line: str = ""
    key: str = ""
    value: object = None

    @cached_property
    def accuracies(self) -> dict[str, Accuracy]:
        """Those that it has."""
        found = {measure: self.outcomes.accuracy(measure) for measure in MEASURES}
        return {measure: accuracy for measure, accuracy in found.items() if accuracy.mean is not None}
