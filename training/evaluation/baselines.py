"""What each accuracy is to be compared with: guessing, and the same network untrained."""

import os
from pathlib import Path

import numpy as np

from objectplay.core.files import digest, read_json, write_json
from objectplay.training.data.shards import Samples
from objectplay.training.evaluation.encoder import Encoder
from objectplay.training.evaluation.scores import instance_chance, score
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.run_record import RunRecord


def chance(train: Samples, test: Samples) -> dict[str, np.ndarray]:
    """For each test image, in per cent: guessing among the classes trained on, or among the other videos."""
    trained = np.unique(train["class_id"])
    of_class = 100 * np.isin(test["class_id"], trained) / len(trained)
    return {"top1": of_class, "instance_top1": instance_chance(test)}


def untrained(
    run: Path, record: RunRecord, train: Samples, test: Samples, settings: Evaluate, cache: Path | None
) -> dict[str, np.ndarray]:
    """`Scores.right` of the run's network with its seed's random weights. `cache` may have it already."""
    given = record.settings
    identity = digest(
        record.model_dump(include={"architecture", "arguments", "image_size", "mean", "std"}),
        [given.train.seed, given.train.zero_init, given.augment.model_dump(), settings.model_dump()],
        [[samples.shards.digest, samples["key"].tolist()] for samples in (train, test)],
    )
    if cache and (file := cache / f"{identity}.json").exists():
        return {name: np.array(marks) for name, marks in read_json(file).items()}
    right = score(Encoder(run, given.augment, untrained=given.train), train, test, settings).right
    if cache:  # under a name of its own first, as a study's runs may finish together
        write_json(
            own := cache / f"{os.getpid()}.json", {name: marks.tolist() for name, marks in right.items()}
        )
        own.replace(file)
    return right
