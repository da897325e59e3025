"""history.csv: a row for each finished epoch."""

import math
from pathlib import Path
from typing import NamedTuple

import torch

from objectplay.core.files import write_csv


class EpochResult(NamedTuple):
    """Means over an epoch's steps. The fields are the columns of history.csv."""

    loss: float  # NaN if any weight has stopped being finite
    accuracy: float  # in per cent
    spread: float  # near 1 when the outputs point every way, and 0 when they have collapsed
    views_per_second: float  # over all ranks


class History:
    """The results so far, held in one tensor so that a checkpoint saves them with the weights."""

    def __init__(self, epochs: int) -> None:
        self.tensor = torch.full((epochs, len(EpochResult._fields)), math.nan, dtype=torch.float64)

    def __len__(self) -> int:
        return int(self.tensor[:, 0].isfinite().sum())

    def append(self, result: EpochResult) -> None:
        self.tensor[len(self)] = torch.tensor(result)

    def write(self, path: Path) -> None:
        results = enumerate(self.tensor[: len(self)].tolist(), 1)
        rows = ([epoch, *(round(value, 5) for value in result)] for epoch, result in results)
        write_csv(path, ["epoch", *EpochResult._fields], rows)
