"""Finding the object that a video shows, with no box given: a distinct thing that moves, and is no hand."""

from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from objectplay.pipeline.sampling.geometry import overlap
from objectplay.pipeline.tracking.masks import box_of, without_specks
from objectplay.pipeline.tracking.motion import holding_hand, moving
from objectplay.pipeline.tracking.objectness import near_centre, objectness
from objectplay.pipeline.tracking.pictures import SIDE, Pictures

if TYPE_CHECKING:
    from objectplay.pipeline.tracking.model import Model

POINTS = 48
FRAMES, FRAMES_IF_NONE = 5, 16  # the most that are searched
STARTS, AGREED = 3, 0.8  # the most that are tried; the mean IoU at which no more are
THINGS = 3  # the most that are kept of one picture
LEAST_OBJECTNESS = 0.5  # a bare wall has about 0.02, and a small toy in a hand 2
STILL, HAND = 0.1, 0.3  # factors on the score of a mask that is wholly so
MOVER = 0.4  # the mean weight from which a mask is of a moving thing
WHOLE_LOOKS = 0.5  # of the best mask's objectness, for a mask around it to take its place
# Corners, in sides of the best mask's box: that box, grown by a third towards each side in turn.
LOOSE_BOXES = np.array([0, 0, 1, 1]).reshape(2, 2) + np.diag([-1, -1, 1, 1]).reshape(4, 2, 2) / 3


class Found(NamedTuple):
    """A thing in one picture."""

    place: int
    box: np.ndarray  # in 0-1 units
    score: float
    features: np.ndarray  # its mean feature, of length 1


def search(model: "Model", pictures: Pictures, count: int, in_sequence: bool) -> list[Found]:
    """The things in a few pictures, the likeliest first. Only those `in_sequence` show motion."""
    for wanted in (min(1 + count // 6, FRAMES), min(count, FRAMES_IF_NONE)):
        places = ((np.arange(wanted) + 0.5) * count / wanted).astype(int).tolist()
        found = []
        for place in places:
            near = [p for p in (place - 1, place + 1, place - 2, place + 2) if in_sequence and 0 <= p < count]
            moves = moving(pictures(place), [pictures(p) for p in near[:2]], SIDE // 4)
            found += _things(model, pictures(place), moves, place)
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
    agreements = []
    for start in bests[:STARTS] if len(bests) > 2 else []:
        others = [one for one in bests if one is not start]
        masks = model.follow(
            pictures(start.place), start.box, *([pictures(one.place)] for one in others), zoom=zoom
        )
        boxes = (None if mask is None else box_of(mask) for mask in masks)
        overlaps = [
            0 if box is None else overlap(box, one.box)
            for box, one in zip(boxes, [start, *others], strict=True)
        ]
        agreements.append(np.average(overlaps, weights=[one.score for one in (start, *others)]))
        if agreements[-1] >= AGREED:
            break
    first = bests[int(np.argmax(agreements or [0]))]
    return [first._replace(score=found[0].score), *(one for one in found if one is not first)]


def _things(model: "Model", picture: np.ndarray, moves: np.ndarray, place: int) -> list[Found]:
    """The likeliest of one picture. They do not overlap."""
    embedding, hand = model.embed(picture), holding_hand(picture, moves)
    cells = embedding.cells - embedding.cells.mean(axis=(0, 1))
    cells /= np.linalg.norm(cells, axis=2, keepdims=True) + 1e-9
    weights = STILL + (1 - STILL) * moves * ~hand
    logits, quality = model.masks_at(embedding, _points(cells, weights)[:, None])
    masks, looks, scores = _judged(picture, logits, quality, weights, hand)
    # A point seldom gives all of an object with distinct parts. A loose box does, but would add a holder.
    best = int(scores.argmax())
    if scores[best] < MOVER * looks[best] and (box := box_of(logits[best])) is not None:
        loose = (box[:2] + box[2:] * LOOSE_BOXES).clip(0, 1)
        logits, quality = map(
            np.concatenate, zip((logits, quality), model.masks_at(embedding, loose), strict=True)
        )
        masks, looks, scores = _judged(picture, logits, quality, weights, hand)
    areas = masks.sum(axis=(1, 2))
    things: list[Found] = []
    while len(things) < THINGS and scores.any():
        best = _whole_of(int(scores.argmax()), masks, looks * (scores > 0), weights, quality)
        if (box := box_of(logits[best])) is not None:
            features = np.tensordot(_reduced(masks[best], len(cells)), cells, 2)
            things.append(Found(place, box, float(scores.max()), features / np.linalg.norm(features)))
        scores *= (masks & masks[best]).sum(axis=(1, 2)) < 0.3 * np.minimum(areas, areas[best])
    return things


def _judged(
    picture: np.ndarray, logits: np.ndarray, quality: np.ndarray, weights: np.ndarray, hand: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The masks, how much each looks like an object, and that times its motion."""
    masks = np.array([without_specks(one) for one in logits])
    areas, looks = masks.sum(axis=(1, 2)).clip(min=1), objectness(picture, logits, masks, quality)
    looks *= (looks >= LEAST_OBJECTNESS) * (1 - (1 - HAND) * (masks & hand).sum(axis=(1, 2)) / areas)
    return masks, looks, looks * np.tensordot(masks, weights) / areas


def _whole_of(
    best: int, masks: np.ndarray, looks: np.ndarray, weights: np.ndarray, quality: np.ndarray
) -> int:
    """A part, such as the inside of a cup, can outscore its object. Take the largest good mask around it.

    Around a thing that moves lie what it passes and what holds it. So there the mask must be as sure as the
    part's and move all over, or else look far more like an object, as a plain one does on a turntable.
    """
    part, added = masks[best], masks & ~masks[best]
    is_good = ((masks & part).sum(axis=(1, 2)) >= 0.9 * part.sum()) & (looks >= WHOLE_LOOKS * looks[best])
    if (speed := weights[part].mean()) > MOVER:
        moves_too = np.tensordot(added, weights) >= 0.6 * speed * added.sum(axis=(1, 2))
        is_good &= (quality >= 0.9 * quality[best]) & moves_too | (looks > 1.5 * looks[best])
    return int((masks.sum(axis=(1, 2)) * is_good).argmax())


def _points(cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Spread out, and densest on what moves and is unlike the border, so that a small object gets some."""
    side = len(cells)
    border = np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
    centres = (np.mgrid[:side, :side][::-1].reshape(2, -1).T + 0.5) / side
    interest = ((1 - (cells @ border.T).max(axis=2)) ** 2 * _reduced(weights, side)).ravel() * near_centre(
        centres
    )
    distances, points = np.ones(len(centres)), []
    for _ in range(POINTS):
        points.append(centres[(interest * distances).argmax()])
        distances = np.minimum(distances, np.linalg.norm(centres - points[-1], axis=1))
    return np.array(points)


def _reduced(values: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(values.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
