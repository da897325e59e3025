"""Accuracies by linear probe, by kNN and by instance, and their baselines: chance, and no training."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from objectplay.core.cache import Cache
from objectplay.core.files import digest, read_json, write_json
from objectplay.training.data.images import shard_reader
from objectplay.training.data.shards import Samples
from objectplay.training.evaluation.encoder import Encoder
from objectplay.training.evaluation.probes import fit_linear_probe
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.hardware import choose_hardware
from objectplay.training.knn import knn, nearest_of_other_group
from objectplay.training.run_record import RunRecord

# Both were chosen on held-out training objects of ETH-80.
COPIES = 3  # augmented copies of each labelled image, beside the plain one; all repeats share them
PROBE_C = 0.02
KEPT_BYTES = 1 << 30


class Task:
    """The samples to learn from and to score. Their images are decoded once, if they fit in memory."""

    def __init__(self, train: Samples, test: Samples, size: int) -> None:
        self.train, self.test = train, test
        self.read_train, self.read_test = shard_reader(train, size), shard_reader(test, size)
        if (len(train) + len(test)) * 3 * size**2 <= KEPT_BYTES:
            self.read_train, self.read_test = cache(self.read_train), cache(self.read_test)


@dataclass
class Scores:
    features: Tensor  # of the test images
    gallery: Tensor | None  # of the training images, if there are classes
    predictions: dict[str, np.ndarray]  # of the class, as repeats × test images
    correct: dict[str, np.ndarray]  # for each test image, in per cent; NaN where a measure does not apply


def score(encoder: Encoder, task: Task, settings: Evaluate) -> Scores:
    train, test = task.train, task.test
    features = encoder.features(task.read_test, np.arange(len(test)))
    gallery, predictions = None, {}
    if train.shards.has_classes:
        gallery = encoder.features(task.read_train, np.arange(len(train)))
        labels, classes = encoder.hardware.upload(train["class_id"]), len(train.shards.index["classes"])
        predictions["top1"] = linear_probe(encoder, task, gallery, features, settings)
        predictions["knn_top1"] = knn(gallery, labels, classes, features).cpu().numpy()[None]
    correct = {name: 100 * (given == test["class_id"]).mean(axis=0) for name, given in predictions.items()}
    if not np.isnan(chance := instance_chance(test)).all():
        objects = test.codes("object")
        neighbours = nearest_of_other_group(features, encoder.hardware.upload(_videos(test))).cpu().numpy()
        correct["instance_top1"] = np.where(
            np.isnan(chance), np.nan, 100.0 * (objects[neighbours] == objects)
        )
    return Scores(features, gallery, predictions, correct)


def instance_chance(test: Samples) -> np.ndarray:
    """For each image, the per cent of other videos' images that show its object. NaN where none does."""
    objects, videos = test.codes("object"), _videos(test)
    tracks = np.unique(videos * len(test) + objects, return_inverse=True)[1]
    of_object, of_video, of_track = (np.bincount(codes)[codes] for codes in (objects, videos, tracks))
    return np.where(
        of_object > of_track, 100 * (of_object - of_track) / (len(test) - of_video).clip(min=1), np.nan
    )


def _videos(samples: Samples) -> np.ndarray:
    """A number for each sample's video. A copy under another name is not another video."""
    contents = samples.video_contents()
    return np.unique([contents.get(name, name) for name in samples["video"]], return_inverse=True)[1]


def labelled_subsets(labels: np.ndarray, settings: Evaluate) -> np.ndarray:
    """Repeats × labels: random images, with the classes in proportion and none left out."""
    random = np.random.default_rng(settings.seed)
    sizes = np.bincount(labels)
    count = max(round(settings.label_fraction * len(labels)), np.count_nonzero(sizes))
    subsets = []
    for _ in range(settings.repeats):
        by_class = np.lexsort((random.random(len(labels)), labels))
        classes = labels[by_class]
        share_before = (np.arange(len(labels)) - (sizes.cumsum() - sizes)[classes]) / sizes[classes]
        subsets.append(np.sort(by_class[np.lexsort((random.random(len(labels)), share_before))[:count]]))
    return np.array(subsets)


def linear_probe(
    encoder: Encoder, task: Task, plain: Tensor, queries: Tensor, settings: Evaluate
) -> np.ndarray:
    """Repeats × queries: the class that the probe of each labelled subset predicts."""
    train = task.train
    subsets = labelled_subsets(train["class_id"], settings)
    labelled, places = np.unique(subsets, return_inverse=True)
    random = np.random.default_rng([settings.seed, 1])
    copies = [encoder.draw(random, len(labelled)) for _ in range(COPIES)]
    augmented = encoder.augmented_features(task.read_train, labelled, copies)
    features = torch.cat([plain[labelled][None], augmented])
    labels, classes = encoder.hardware.upload(train["class_id"][labelled]), len(train.shards.index["classes"])
    predictions: dict[bytes, np.ndarray] = {}  # with all the labels, every repeat is the same
    for rows in (of_subsets := places.reshape(subsets.shape)):
        if rows.tobytes() not in predictions:
            probe = fit_linear_probe(features[:, rows], labels[rows], classes, PROBE_C)
            predictions[rows.tobytes()] = probe.predict(queries).cpu().numpy()
    return np.array([predictions[rows.tobytes()] for rows in of_subsets])


def chance(train: Samples, test: Samples) -> dict[str, np.ndarray]:
    """For each test image, in per cent: guessing among the classes trained on, or among the other videos."""
    trained = np.unique(train["class_id"])
    of_class = 100 * np.isin(test["class_id"], trained) / len(trained)
    return {"top1": of_class, "instance_top1": instance_chance(test)}


def untrained(
    run: Path, record: RunRecord, task: Task, settings: Evaluate, cache: Cache
) -> dict[str, np.ndarray]:
    """`Scores.correct` of the run's network with its seed's random weights. `cache` may have it already."""
    given = record.settings
    identity = digest(
        record.model_dump(include={"architecture", "arguments", "image_size", "mean", "std"}),
        [given.train.seed, given.train.zero_init, given.augment.model_dump(), settings.model_dump()],
        [[samples.shards.identity, samples["key"].tolist()] for samples in (task.train, task.test)],
        [(hardware := choose_hardware()).name, str(hardware.precision), torch.__version__],
    )
    if file := cache.get(identity):
        return {name: np.array(values) for name, values in read_json(file).items()}
    correct = score(Encoder(run, given.augment, untrained=given.train), task, settings).correct
    with TemporaryDirectory(prefix=".", dir=cache.folder) as scratch:
        write_json(file := Path(scratch, "scores"), {name: correct[name].tolist() for name in correct})
        cache.add(identity, file)
    return correct
