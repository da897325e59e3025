"""The evaluate stage: a linear probe and kNN on the frozen encoder, scored on unseen objects."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import fingerprint, write_csv, write_json
from objectplay.training.data.images import shard_reader
from objectplay.training.data.index import rate_folders
from objectplay.training.data.shards import Samples, Shards
from objectplay.training.data.validation import training_samples
from objectplay.training.evaluation.confusion import draw_confusion
from objectplay.training.evaluation.encoder import Encoder
from objectplay.training.evaluation.intervals import interval
from objectplay.training.evaluation.leaks import refuse_seen_objects
from objectplay.training.evaluation.neighbours import knn, similarity_by_gap
from objectplay.training.evaluation.probes import fit_linear_probe
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.run_record import RunRecord

# Both were chosen on held-out training objects of ETH-80.
COPIES = 3  # augmented copies of each labelled image, beside the plain one; all repeats share them
PROBE_C = 0.02


def evaluate(shards: Path, run: Path, settings: Evaluate, out: Path, *, validate: bool) -> None:
    """Write metrics.json, provenance.json, the tables and the confusion matrix to `out`."""
    record = RunRecord.read(run / "run.json")
    encoder = Encoder(run, record.settings.augment)
    validate = validate or record.settings.validation
    train, test = _samples(shards, record.settings.pairs.fps, validate)
    refuse_seen_objects(test, record, run)
    provenance = {
        "settings": settings.model_dump() | {"validate": validate},
        "encoder": fingerprint(run / "encoder.pt"),
        "shards": {f"{samples.shards.rate}fps": samples.shards.digest for samples in (train, test)},
    }
    classes, truth = train.shards.index["classes"], test["class_id"]

    features = encoder.features(shard_reader(test, encoder.size), np.arange(len(test)))
    subsets = labelled_subsets(train["class_id"], settings)
    known = encoder.features(shard_reader(train, encoder.size), np.arange(len(train)))
    voted = knn(known, encoder.hardware.upload(train["class_id"]), len(classes), features)
    predictions = {  # repeats × test images
        "top1": linear_probe(encoder, train, subsets, features, settings.seed),
        "knn_top1": voted.cpu().numpy()[None],
    }
    if record.settings.train.supervised:
        ids = [classes.index(name) if name in classes else -1 for name in record.classes]
        predictions["head_top1"] = np.array(ids)[_head_predictions(run, features)][None]

    right = {name: 100.0 * (predicted == truth) for name, predicted in predictions.items()}
    metrics: dict[str, Any] = {name: round(float(marks.mean()), 2) for name, marks in right.items()}
    objects = test.codes("object")
    images = np.bincount(objects)
    by_object = {name: np.bincount(objects, marks.mean(axis=0)) / images for name, marks in right.items()}
    for name in (name for name in right if name != "knn_top1"):
        low, high = interval(by_object[name], images)
        metrics |= {f"{name}_low": round(low, 2), f"{name}_high": round(high, 2)}
    scored = test.names("class")
    metrics |= {
        "top1_probe_std": round(float(right["top1"].mean(axis=1).std()), 2),
        "n_test": len(test),
        "n_test_objects": len(test.names("object")),
        "n_labels": subsets.shape[1],
        "train_steps": record.train_steps,
        "unpaired_share": round(record.unpaired_share, 4),
        "scored_on": f"{'validation' if validate else 'test'} objects at {test.shards.rate} fps",
        "n_classes_scored": len(scored),
        "classes_scored": scored,
        "classes_not_scored": sorted(set(classes) - set(scored)),
    }
    _write_tables(out, test, np.array(classes)[predictions["top1"][0]], by_object, features)
    draw_confusion(truth, predictions["top1"], classes, out / "confusion.png")
    write_json(out / "provenance.json", provenance)
    write_json(out / "metrics.json", metrics)
    say(", ".join(f"{name} {metrics[name]}" for name in right) + f" on {metrics['scored_on']}.")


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
    encoder: Encoder, train: Samples, subsets: np.ndarray, queries: torch.Tensor, seed: int
) -> np.ndarray:
    """Repeats × queries: the class that the probe of each labelled subset predicts."""
    labelled, places = np.unique(subsets, return_inverse=True)
    random = np.random.default_rng([seed, 1])
    copies = [encoder.draw(random, len(labelled)) for _ in range(COPIES)]
    features = encoder.augmented_features(shard_reader(train, encoder.size), labelled, [None, *copies])
    labels, classes = encoder.hardware.upload(train["class_id"][labelled]), len(train.shards.index["classes"])
    probes = (
        fit_linear_probe(features[:, rows], labels[rows], classes, PROBE_C)
        for rows in places.reshape(subsets.shape)
    )
    return np.array([probe.predict(queries).cpu().numpy() for probe in probes])


def _samples(path: Path, rate: int, validate: bool) -> tuple[Samples, Samples]:
    """The training samples at the rate trained on, and the samples to score at the lowest rate."""
    trained_on, lowest = Shards(path, rate), min(rate_folders(path))
    scored_on = trained_on if lowest == rate else Shards(path, lowest)
    if any(scored_on.index[key] != trained_on.index[key] for key in ("classes", "settings")):
        raise UserError(
            f"{scored_on.folder} and {trained_on.folder} are of different builds. Build them again."
        )
    train, held_out = training_samples(trained_on, validate=validate)
    test = scored_on.samples("train").where("object", held_out) if validate else scored_on.samples("test")
    if not len(test):
        raise UserError(
            f"Cannot evaluate: {scored_on.folder} has no test objects. "
            "A class needs two objects to spare one; or mark some as test in the split column."
        )
    if both := set(train.names("object")) & set(test.names("object")):
        raise UserError(
            f"{min(both)} is a training object in {trained_on.folder} and a test object in "
            f"{scored_on.folder}. Build them again."
        )
    trained, tested = set(train.names("class")), set(test.names("class"))
    if len(trained) < 2:
        raise UserError("Cannot evaluate: the training objects are all of one class. Add another class.")
    if trained - tested:
        say(f"Not scored, as they have no object to test: {', '.join(sorted(trained - tested))}")
    if tested - trained:
        say(f"Always wrong, as they have no training object: {', '.join(sorted(tested - trained))}")
    return train, test


def _head_predictions(run: Path, features: torch.Tensor) -> np.ndarray:
    try:
        head = load_file(run / "head.safetensors")
    except SafetensorError:
        raise UserError(f"{run / 'head.safetensors'} is damaged. Fetch the run again.") from None
    return (features.cpu() @ head["weight"].T + head["bias"]).argmax(1).numpy()


def _write_tables(
    out: Path, test: Samples, predicted: np.ndarray, by_object: dict[str, np.ndarray], features: torch.Tensor
) -> None:
    names, classes = test["object"], test["class"]
    rows = zip(test["key"], names, classes, predicted.tolist(), strict=True)
    write_csv(out / "predictions.csv", ["key", "object", "class", "prediction"], rows)

    _, first, counts = np.unique(test.codes("object"), return_index=True, return_counts=True)
    scores = (values.round(4) for values in by_object.values())
    of_objects = zip(names[first], classes[first], counts, *scores, strict=True)
    write_csv(out / "objects.csv", ["object", "class", "images", *by_object], of_objects)

    gaps = similarity_by_gap(features, test.codes("track"), test["step"], test["motion"], test.shards.rate)
    write_csv(out / "similarity.csv", ["motion", "gap_seconds", "pairs", "similarity"], gaps)
