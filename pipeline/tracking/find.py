"""Finding the object that a video shows, with no box given: the thing on which several pictures agree."""

from typing import TYPE_CHECKING

import numpy as np

from objectplay.pipeline.sampling.geometry import overlap
from objectplay.pipeline.tracking.masks import box_of
from objectplay.pipeline.tracking.pictures import Pictures
from objectplay.pipeline.tracking.things import Found, things_in

if TYPE_CHECKING:
    from objectplay.pipeline.tracking.model import Model

FRAMES, PHOTOGRAPHS, IF_NONE = 5, 3, 16  # the most that are searched
STARTS, AGREED = 3, 0.8  # the most that are tried; the mean IoU at which no more are


def search(model: "Model", pictures: Pictures, count: int, in_sequence: bool) -> list[Found]:
    """The things in a few pictures, the likeliest first. Photographs are not `in_sequence`."""
    for most in (min(1 + count // 6, FRAMES) if in_sequence else PHOTOGRAPHS, IF_NONE):
        wanted, found = min(most, count), []
        for place in ((np.arange(wanted) + 0.5) * count / wanted).astype(int).tolist():
            near = [p for p in (place - 1, place + 1, place - 2, place + 2) if 0 <= p < count][:2]
            neighbours = list(map(pictures, near)) if in_sequence else None
            found += things_in(model, pictures(place), neighbours, place)
        if found:
            return _best_start_first(model, pictures, _by_agreement(found), in_sequence)
    return []


def _by_agreement(found: list[Found]) -> list[Found]:
    """A thing's score rises with each picture that has a good one like it."""
    places, _, scores, features = map(np.array, zip(*found, strict=True))
    votes = (features @ features.T).clip(min=0) ** 2 * np.sqrt(scores)
    scores = np.sqrt(scores) * sum(votes[:, places == place].max(axis=1) for place in set(places))
    return [found[i]._replace(score=float(scores[i])) for i in np.argsort(-scores)]


def _best_start_first(model: "Model", pictures: Pictures, found: list[Found], zoom: bool) -> list[Found]:
    """The tracker may take a part for the whole, or the reverse.

    So it is tried from the best thing of each of a few pictures, and should arrive at those of the others.
    """
    bests = list({one.place: one for one in reversed(found) if one.score >= found[0].score / 3}.values())
    bests.sort(key=lambda one: -one.score)
    agreements: list[float] = []
    for start in bests[:STARTS] if len(bests) > 2 else []:
        others = [one for one in bests if one is not start]
        masks = model.follow(
            pictures(start.place), start.box, *([pictures(one.place)] for one in others), zoom=zoom
        )
        boxes = (None if mask is None else box_of(mask) for mask in masks)
        overlaps = [
            0.0 if box is None else float(overlap(box, one.box))
            for box, one in zip(boxes, [start, *others], strict=True)
        ]
        agreements.append(float(np.average(overlaps, weights=[one.score for one in (start, *others)])))
        if agreements[-1] >= AGREED:
            break
    first = bests[int(np.argmax(agreements or [0]))]
    return [first._replace(score=found[0].score), *(one for one in found if one is not first)]
