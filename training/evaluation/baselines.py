"""What each accuracy is to be compared with: guessing, and the same network untrained."""

from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import numpy as np
import torch

from objectplay.core.files import digest, read_json, write_json
from objectplay.training.data.shards import Samples
from objectplay.training.evaluation.encoder import Encoder
from objectplay.training.evaluation.scores import Task, instance_chance, score
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.hardware import choose_hardware
from objectplay.training.run_record import RunRecord


def chance(train: Samples, test: Samples) -> dict[str, np.ndarray]:
    """For each test image, in per cent: guessing among the classes trained on, or among the other videos."""
    trained = np.unique(train["class_id"])
    of_class = 100 * np.isin(test["class_id"], trained) / len(trained)
    return {"top1": of_class, "instance_top1": instance_chance(test)}


def untrained(
    run: Path, record: RunRecord, task: Task, settings: Evaluate, cache: Path | None
) -> dict[str, np.ndarray]:
    """`Scores.right` of the run's network with its seed's random weights. `cache` may have it already."""
    given = record.settings
    identity = digest(
        record.model_dump(include={"architecture", "arguments", "image_size", "mean", "std"}),
        [given.train.seed, given.train.zero_init, given.augment.model_dump(), settings.model_dump()],
        [[samples.shards.digest, samples["key"].tolist()] for samples in (task.train, task.test)],
        [(hardware := choose_hardware()).name, str(hardware.precision), torch.__version__],
    )
    if cache and (file := cache / f"{identity}.json").exists():
        return {name: np.array(marks) for name, marks in read_json(file).items()}
    right = score(Encoder(run, given.augment, untrained=given.train), task, settings).right
    if cache:  # under a name of its own first, as a study's runs may finish together
        with suppress(OSError):  # a home folder may be read-only
            write_json(own := cache / uuid4().hex, {name: marks.tolist() for name, marks in right.items()})
            own.replace(file)
    return right
