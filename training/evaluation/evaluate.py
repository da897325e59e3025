"""The evaluate stage: the frozen encoder, scored on unseen objects."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from objectplay.core.cache import Cache
from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import fingerprint, write_csv, write_json
from objectplay.core.locations import Location
from objectplay.training.data.index import named_rate, rate_folders
from objectplay.training.data.shards import Samples, Shards
from objectplay.training.data.subset import training_samples
from objectplay.training.evaluation.encoder import Encoder
from objectplay.training.evaluation.intervals import interval
from objectplay.training.evaluation.pictures import draw_confusion, draw_neighbours
from objectplay.training.evaluation.scores import Task, chance, labelled_subsets, score, untrained
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.evaluation.similarity import similarity_by_gap
from objectplay.training.leaks import refuse_seen_objects
from objectplay.training.run_record import RunRecord
from objectplay.training.settings import Pretraining

NOTHING_TO_SCORE = (
    "There is no accuracy to give: the videos have no classes, and no test object has two videos."
)


def evaluate(
    shards: Location, run: Path, settings: Evaluate, out: Path, cache: Cache, *, validate: bool, rate: int = 0
) -> None:
    """Write metrics.json, provenance.json, the tables and the pictures to `out`.

    `cache` keeps the untrained encoder's scores, which many runs have in common. It scores at `rate`, or
    else at the shards' lowest.
    """
    record = RunRecord.read(run / "run.json")
    encoder = Encoder(run, record.settings.augment)
    validate = validate or record.settings.validation
    train, test = _samples(shards, record.settings, validate, rate)
    refuse_seen_objects(
        test, record, run, "The names, the split or validate have changed since. Pretrain again."
    )
    provenance = {
        "settings": settings.model_dump() | {"validate": validate},
        "run": record.identity,
        "encoder": fingerprint(run / "encoder.pt"),
        "shards": {f"{samples.shards.rate}fps": samples.shards.identity for samples in (train, test)},
    }
    task = Task(train, test, encoder.size)
    classes, scores = train.shards.index["classes"], score(encoder, task, settings)
    correct, predicted = dict(scores.correct), scores.predictions.get("top1", np.empty((1, 0), int))
    if record.settings.train.labels == "class" and scores.predictions:
        ids = np.array([classes.index(name) if name in classes else -1 for name in record.classes])
        correct["head_top1"] = 100.0 * (ids[_head_predictions(run, scores.features)] == test["class_id"])
    is_untrained = not record.train_steps and record.settings.model.weights == "none"
    before = scores.correct if is_untrained else untrained(run, record, task, settings, cache)
    compared = {f"untrained_{name}": values for name, values in before.items()}
    compared |= {f"chance_{name}": values for name, values in chance(train, test).items() if name in correct}

    objects = test.codes("object")
    images = np.bincount(objects)
    by_object = {name: np.bincount(objects, values) / images for name, values in (correct | compared).items()}
    metrics: dict[str, Any] = {name: round(float(np.nanmean(values)), 2) for name, values in correct.items()}
    for name in correct:
        applies = ~np.isnan(by_object[name])
        low, high = interval(by_object[name][applies], images[applies])
        metrics |= {f"{name}_low": round(low, 2), f"{name}_high": round(high, 2)}
    if scores.predictions:
        metrics |= {
            name: round(float(compared[name].mean()), 2) for name in ("untrained_top1", "chance_top1")
        }
        metrics["top1_probe_std"] = round(100 * float((predicted == test["class_id"]).mean(axis=1).std()), 2)
        metrics["n_labels"] = labelled_subsets(train["class_id"], settings).shape[1]
    scored = test.names("class") if scores.predictions else []
    metrics |= {
        "n_test": len(test),
        "n_test_objects": len(images),
        "train_steps": record.train_steps,
        "unpaired_share": round(record.unpaired_share, 4),
        "scored_on": f"{'validation' if validate else 'test'} objects at {test.shards.rate} fps",
        "n_classes_scored": len(scored),
        "classes_scored": scored,
        "classes_not_scored": sorted(set(classes) - set(scored) - {""}),
    }
    _write_tables(out, test, np.array(classes)[predicted[0]], by_object, scores.features)
    draw_confusion(
        test["class_id"], predicted, classes, out / "confusion.png", "Linear probe, % of each class"
    )
    draw_neighbours(train, test, scores, out / "neighbours.png")
    write_json(out / "provenance.json", provenance)
    write_json(out / "metrics.json", metrics)
    found = ", ".join(f"{name} {metrics[name]}" for name in correct)
    say(f"{found} on {metrics['scored_on']}." if found else NOTHING_TO_SCORE)


def _samples(path: Location, settings: Pretraining, validate: bool, rate: int) -> tuple[Samples, Samples]:
    """The training samples at the rate trained on, and the samples to score."""
    folders, fps = rate_folders(path), settings.pairs.fps
    rate = rate or min(folders)
    # Where the folder that was named would serve for neither, `Shards` refuses it.
    trained_on = Shards(folders.get(fps, path) if named_rate(path) == rate else path, fps)
    scored_on = trained_on if rate == fps else Shards(folders[rate], rate)
    if any(
        scored_on.index.get(key) != trained_on.index.get(key) for key in ("built_from", "classes", "settings")
    ):
        raise UserError(
            f"{scored_on.folder} and {trained_on.folder} are of different builds. Build them again."
        )
    train, held_out = training_samples(trained_on, settings.subset, settings.train.seed, validate=validate)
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
    if len(trained) < 2 and trained_on.has_classes:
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
    rows = zip(test["key"], names, classes, predicted.tolist(), strict=False)  # none without classes
    write_csv(out / "predictions.csv", ["key", "object", "class", "prediction"], rows)

    _, first, counts = np.unique(test.codes("object"), return_index=True, return_counts=True)
    scores = (["" if np.isnan(v) else v for v in values.round(4)] for values in by_object.values())
    of_objects = zip(names[first], classes[first], counts, *scores, strict=True)
    write_csv(out / "objects.csv", ["object", "class", "images", *by_object], of_objects)

    gaps = similarity_by_gap(features, test.codes("track"), test["step"], test["motion"], test.shards.rate)
    write_csv(out / "similarity.csv", ["motion", "gap_seconds", "pairs", "similarity"], gaps)
