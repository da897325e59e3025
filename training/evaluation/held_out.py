"""The evaluate stage under the task `objects`: a recogniser of the training split, scored on the rest."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import fingerprint, write_csv, write_json
from objectplay.recognition.gallery import by_object, rival_scores
from objectplay.training.data.shards import Samples, Shards
from objectplay.training.evaluation.enrol import Enrolment, evenly
from objectplay.training.evaluation.intervals import interval, wilson_interval
from objectplay.training.evaluation.pictures import MISTAKE_ROWS, TILES_A_SIDE, draw_confusion, draw_mistakes
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.evaluation.similarity import similarity_by_gap
from objectplay.training.leaks import refuse_seen_objects
from objectplay.training.run_record import RunRecord

MOST_SCORED = 300  # images of each object


class Answers(NamedTuple):
    """What the gallery says of each held-out image."""

    truth: np.ndarray
    scores: np.ndarray  # images × objects
    threshold: float

    @property
    def predicted(self) -> np.ndarray:
        return self.scores.argmax(axis=1)

    @property
    def is_known(self) -> np.ndarray:
        return self.scores.max(axis=1) >= self.threshold

    def of(self, images: np.ndarray) -> "Answers":
        return Answers(self.truth[images], self.scores[images], self.threshold)

    def rates(self) -> dict[str, float]:
        """In per cent. For a false accept, the image's own object is taken out of the choice."""
        is_right = self.predicted == self.truth
        outcomes = {
            "top1": is_right,
            "named": is_right & self.is_known,
            "false_rejects": ~self.is_known,
            "misnamed": ~is_right & self.is_known,
            "false_accepts": rival_scores(self.scores, self.truth).max(axis=1) >= self.threshold,
        }
        return {name: round(100 * float(values.mean()), 2) for name, values in outcomes.items()}


class Confusion(NamedTuple):
    """One object, and the rival that it is most often taken for, or else comes nearest to."""

    object: int
    images: np.ndarray  # its held-out ones, those nearest to the rival first
    rival: int
    taken_for_rival: int
    rates: dict[str, float]
    margin: float  # over the rival, in the first of the images


def confusions(answers: Answers) -> list[Confusion]:
    """The worst first."""
    found = []
    for number, images in enumerate(by_object(answers.truth)):
        if len(images):
            own = answers.of(images)
            taken_for = np.bincount(own.predicted[own.predicted != number], minlength=own.scores.shape[1])
            rival = int(np.lexsort((rival_scores(own.scores, own.truth).max(axis=0), taken_for))[-1])
            margins = own.scores[:, number] - own.scores[:, rival]
            found.append(
                Confusion(
                    number, images[margins.argsort()], rival, taken_for[rival], own.rates(), margins.min()
                )
            )
    return sorted(found, key=lambda one: (one.rates["top1"], one.margin))


def evaluate_objects(shards: Shards, run: Path, settings: Evaluate, out: Path) -> Enrolment:
    """Write the same files as `evaluate`. No held-out image is used for the gallery or its threshold."""
    record, test = RunRecord.read(run / "run.json"), shards.samples("test")
    if not len(test):
        raise UserError(f"{shards.folder} has one image of each object, so none is held out. Add a second.")
    refuse_seen_objects(test, record, run, "The videos or the split have changed since. Pretrain again.")
    test, enrolment = evenly(test, MOST_SCORED), Enrolment(shards, run, settings.seed)
    names, views = enrolment.names, enrolment.views
    is_training = views.images["split"] == "train"
    (gallery, threshold), features = views.fit(is_training), enrolment.features(test)
    answers = Answers(np.searchsorted(names, test["object"]), gallery.scores(features), threshold)
    each = confusions(answers)
    stretched = set(test.where("video", shards.samples("train").names("video")).names("object"))
    _write_tables(out, test, names, answers, each, stretched)

    gaps = similarity_by_gap(
        torch.from_numpy(features), test.codes("track"), test["step"], test["motion"], shards.rate
    )
    write_csv(out / "similarity.csv", ["motion", "gap_seconds", "pairs", "similarity"], gaps)
    draw_confusion(answers.truth, answers.predicted[None], names, out / "confusion.png", "% of each object")
    pairs = []
    for one in each[:MISTAKE_ROWS]:
        own, theirs = one.images[:TILES_A_SIDE], np.flatnonzero((views.objects == one.rival) & is_training)
        likeness = gallery.whitened(views.features[theirs]) @ gallery.whitened(features[own]).T
        pairs.append((own, theirs[np.argsort(-likeness.max(axis=1))[:TILES_A_SIDE]]))
    draw_mistakes(test, views.images, pairs, out / "neighbours.png")

    provenance = {
        "settings": settings.model_dump() | {"validate": False},
        "task": "objects",
        "run": record.identity,
        "encoder": fingerprint(run / "encoder.pt"),
        "shards": {f"{shards.rate}fps": shards.identity},
    }
    metrics: dict[str, Any] = answers.rates() | _interval(answers, each)
    metrics |= {
        "chance_top1": round(100 / len(names), 2),
        "threshold": threshold,
        "n_objects": len(names),
        "n_test": len(test),
        "n_test_objects": len(each),
        "n_pictured": len(pairs),
        "n_stretches": len(stretched),
        "train_steps": record.train_steps,
        "unpaired_share": round(record.unpaired_share, 4),
        "scored_on": _scored_on(len(each), len(stretched)),
        "objects_not_scored": sorted(set(names) - set(test.names("object"))),
    }
    write_json(out / "provenance.json", provenance)
    write_json(out / "metrics.json", metrics)
    say(f"top1 {metrics['top1']} among {len(names):,} objects, on {metrics['scored_on']}.")
    return enrolment


def _interval(answers: Answers, each: list[Confusion]) -> dict[str, float]:
    """The wider of two, as resampling objects finds no doubt where every image is right."""
    by_objects = interval(
        np.array([one.rates["top1"] for one in each]), np.array([len(one.images) for one in each])
    )
    bounds = [*by_objects, *wilson_interval(answers.rates()["top1"], len(answers.truth))]
    return {"top1_low": round(min(bounds), 2), "top1_high": round(max(bounds), 2)}


def _scored_on(objects: int, stretches: int) -> str:
    if not stretches:
        return "a held-out video of each object"
    if stretches == objects:
        return "a held-out stretch of each object's only video or folder, which flatters"
    return (
        f"held-out videos of {objects - stretches:,} objects, and stretches of {stretches:,}, which flatter"
    )


def _write_tables(
    out: Path, test: Samples, names: list[str], answers: Answers, each: list[Confusion], stretched: set[str]
) -> None:
    fields, classes = ["key", "object", "class", "video", "frame"], test["class"]
    scores, known = (
        answers.scores.max(axis=1).astype(float).round(4),
        np.where(answers.is_known, "true", "false"),
    )
    rows = zip(
        *(test[name] for name in fields), np.array(names)[answers.predicted], scores, known, strict=True
    )
    write_csv(out / "predictions.csv", [*fields, "prediction", "score", "known"], rows)
    of_objects = [
        {
            "object": names[one.object],
            "class": classes[one.images[0]],
            "images": len(one.images),
            **one.rates,
            "held_out": "stretch" if names[one.object] in stretched else "video",
            "rival": names[one.rival],
            "taken_for_rival": one.taken_for_rival,
        }
        for one in each
    ]
    write_csv(out / "objects.csv", list(of_objects[0]), (list(row.values()) for row in of_objects))
