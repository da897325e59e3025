"""The evaluate stage under the task `objects`: a recogniser of the training split, scored on the rest."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import fingerprint, write_csv, write_json
from objectplay.recognition.gallery import rival_scores
from objectplay.training.data.shards import Samples, Shards
from objectplay.training.evaluation.enrol import Enrolment, evenly
from objectplay.training.evaluation.intervals import interval
from objectplay.training.evaluation.pictures import MISTAKE_ROWS, TILES_A_SIDE, draw_confusion, draw_mistakes
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.evaluation.similarity import similarity_by_gap
from objectplay.training.leaks import refuse_seen_objects
from objectplay.training.run_record import RunRecord

MOST_SCORED = 300  # images of each object
COLUMNS = [
    "object",
    "class",
    "images",
    "top1",
    "named",
    "accepted_as_other",
    "held_out",
    "rival",
    "taken_for_rival",
]


def evaluate_objects(shards: Shards, run: Path, settings: Evaluate, out: Path) -> Enrolment:
    """Write the same files as `evaluate`. No held-out image is used for the gallery or its threshold."""
    record, test = RunRecord.read(run / "run.json"), shards.samples("test")
    if not len(test):
        raise UserError(f"{shards.folder} has one image of each object, so none is held out. Add a second.")
    refuse_seen_objects(test, record, run, "The videos or the split have changed since. Pretrain again.")
    test = evenly(test, MOST_SCORED)
    enrolment = Enrolment(shards, run, settings.seed)
    names, views = np.array(enrolment.names), enrolment.views
    gallery, threshold = views.fit(views.images["split"] == "train")
    features, truth = enrolment.features(test), np.searchsorted(names, test["object"])
    scores = gallery.scores(features)
    rivals = rival_scores(scores, truth)
    predicted, is_known = scores.argmax(axis=1), scores.max(axis=1) >= threshold
    outcomes = {
        "top1": predicted == truth,
        "named": (predicted == truth) & is_known,
        "accepted_as_other": rivals.max(axis=1) >= threshold,
    }

    stretched = set(test.where("video", shards.samples("train").names("video")).names("object"))
    margins = scores[np.arange(len(test)), truth] - rivals.max(axis=1)
    rows = []
    for number in np.unique(truth):
        own = np.flatnonzero(truth == number)
        taken_for = np.bincount(predicted[own], minlength=len(names)) * (names != names[number])
        rival = np.lexsort((rivals[own].max(axis=0), taken_for))[-1]
        closest = own[np.argsort(scores[own, number] - scores[own, rival])[:TILES_A_SIDE]]
        shares = [round(100 * float(values[own].mean()), 2) for values in outcomes.values()]
        held_out = "stretch" if names[number] in stretched else "video"
        row = [
            names[number],
            test["class"][own[0]],
            len(own),
            *shares,
            held_out,
            names[rival],
            taken_for[rival],
        ]
        rows.append(((shares[0], margins[own].min()), row, closest, rival))
    rows.sort(key=lambda entry: entry[0])  # the worst first
    unscored = shards.samples("train").where("object", set(names) - set(test.names("object")))
    without = sorted(set(zip(unscored["object"], unscored["class"], strict=True)))

    images, top1 = (np.array([row[column] for _, row, *_ in rows]) for column in (2, 3))
    low, high = interval(top1, images)
    metrics: dict[str, Any] = {
        "top1": _per_cent(outcomes["top1"]),
        "top1_low": round(low, 2),
        "top1_high": round(high, 2),
        "chance_top1": round(100 / len(names), 2),
        "named": _per_cent(outcomes["named"]),
        "false_rejects": _per_cent(~is_known),
        "misnamed": _per_cent(is_known & (predicted != truth)),
        "false_accepts": _per_cent(outcomes["accepted_as_other"]),
        "threshold": threshold,
        "n_objects": len(names),
        "n_test": len(test),
        "n_test_objects": len(rows),
        "n_stretches": len(stretched),
        "train_steps": record.train_steps,
        "unpaired_share": round(record.unpaired_share, 4),
        "scored_on": _scored_on(len(rows), len(stretched)),
        "objects_not_scored": [name for name, _ in without],
    }
    write_csv(out / "objects.csv", COLUMNS, (row for _, row, *_ in rows))
    _write_predictions(out, test, names[predicted], scores.max(axis=1), is_known)
    gaps = similarity_by_gap(
        torch.from_numpy(features), test.codes("track"), test["step"], test["motion"], shards.rate
    )
    write_csv(out / "similarity.csv", ["motion", "gap_seconds", "pairs", "similarity"], gaps)
    draw_confusion(
        truth, predicted[None], enrolment.names, out / "confusion.png", "% of each object's held-out images"
    )
    pairs = []
    for *_, closest, rival in rows[:MISTAKE_ROWS]:
        theirs = np.flatnonzero((views.objects == rival) & (views.images["split"] == "train"))
        likeness = gallery.whitened(views.features[theirs]) @ gallery.whitened(features[closest]).T
        pairs.append((closest, theirs[np.argsort(-likeness.max(axis=1))[:TILES_A_SIDE]]))
    draw_mistakes(test, views.images, pairs, out / "neighbours.png")
    provenance = {
        "settings": settings.model_dump() | {"validate": False},
        "task": "objects",
        "run": record.identity,
        "encoder": fingerprint(run / "encoder.pt"),
        "shards": {f"{shards.rate}fps": shards.identity},
    }
    write_json(out / "provenance.json", provenance)
    write_json(out / "metrics.json", metrics)
    say(f"top1 {metrics['top1']} among {len(names):,} objects, on {metrics['scored_on']}.")
    return enrolment


def _per_cent(outcomes: np.ndarray) -> float:
    return round(100 * float(outcomes.mean()), 2)


def _scored_on(objects: int, stretches: int) -> str:
    if not stretches:
        return "a held-out video of each object"
    if stretches == objects:
        return "a held-out stretch of each object's only video or folder, which flatters"
    return (
        f"held-out videos of {objects - stretches:,} objects, and stretches of {stretches:,}, which flatter"
    )


def _write_predictions(
    out: Path, test: Samples, predicted: np.ndarray, scores: np.ndarray, known: np.ndarray
) -> None:
    fields = ["key", "object", "class", "video", "frame"]
    found = (predicted, scores.astype(float).round(4), np.where(known, "true", "false"))
    rows = zip(*(test[name] for name in fields), *found, strict=True)
    write_csv(out / "predictions.csv", [*fields, "prediction", "score", "known"], rows)
