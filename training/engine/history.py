"""history.csv: a row for each finished epoch."""

import math
from pathlib import Path
from typing import NamedTuple

import torch

from objectplay.core.files import write_csv


class EpochResult(NamedTuple):
    """Means over an epoch's steps. The fields are columns of history.csv."""

    loss: float  # NaN if any weight has stopped being finite
    accuracy: float  # in per cent
    spread: float  # near 1 when the outputs point every way, and 0 when they have collapsed
    views_per_second: float  # over all ranks


class History:
    """The results so far, held in tensors so that a checkpoint saves them with the weights."""

    def __init__(self, rates: list[float]) -> None:
        """`rates` has the learning rate in the middle of each epoch."""
        self._rates, epochs = rates, len(rates)
        self.knn_top1 = torch.full((epochs,), math.nan, dtype=torch.float64)  # NaN where it was not measured
        self.tensor = torch.full((epochs, len(EpochResult._fields)), math.nan, dtype=torch.float64)

    def __len__(self) -> int:
        return int(self.tensor[:, 0].isfinite().sum())

    def append(self, result: EpochResult, knn_top1: float) -> None:
        self.knn_top1[len(self)] = knn_top1
        self.tensor[len(self)] = torch.tensor(result)

    def write(self, path: Path) -> None:
        columns = zip(self.tensor[: len(self)].tolist(), self._rates, self.knn_top1.tolist(), strict=False)
        rows = (
            [
                epoch,
                *(round(v, 5) for v in result),
                float(f"{rate:.5g}"),
                "" if math.isnan(knn) else round(knn, 2),
            ]
            for epoch, (result, rate, knn) in enumerate(columns, 1)
        )
        write_csv(path, ["epoch", *EpochResult._fields, "lr", "knn_top1"], rows)
