"""The things in one picture that may be the object: distinct ones that move, and are no hand."""

from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from objectplay.pipeline.tracking.masks import box_of, without_specks
from objectplay.pipeline.tracking.motion import holding_hand, moving
from objectplay.pipeline.tracking.objectness import near_centre, objectness, skin

if TYPE_CHECKING:
    from objectplay.pipeline.tracking.model import Model

POINTS, POINTS_IN_A_PHOTOGRAPH = 48, 16
THINGS = 3  # the most that are kept
LEAST_OBJECTNESS = 0.5  # a bare wall has about 0.02, and a small toy in a hand 2
STILL, HAND = 0.1, 0.3  # factors on the score of a mask that is wholly so
MOVER = 0.4  # the factor from which a mask is of a moving thing
WHOLE_LOOKS = 0.5  # of the best mask's objectness, for a mask around it to take its place
# A point seldom gives all of an object that has distinct parts, and a loose box does. These are corners.
CENTRAL = 0.5 + np.array([[0.4, 0.85], [0.85, 0.4], [0.75, 0.85], [0.45, 0.45]])[:, None] * [[-0.5], [0.5]]
# In sides of a box: that box, grown by a third towards each side in turn.
GROWN = np.array([[0, 0], [1, 1]]) + np.diag([-1, -1, 1, 1]).reshape(4, 2, 2) / 3


class Found(NamedTuple):
    """A thing in one picture."""

    place: int
    box: np.ndarray  # in 0-1 units
    score: float
    features: np.ndarray  # its mean feature, of length 1


def things_in(
    model: "Model", picture: np.ndarray, neighbours: list[np.ndarray] | None, place: int
) -> list[Found]:
    """The likeliest first; they do not overlap. A video's frame has `neighbours`, and a photograph None."""
    is_photograph, moves = neighbours is None, moving(picture, neighbours or [], len(picture) // 4)
    embedding, hand = model.embed(picture), holding_hand(picture, moves)
    cells = embedding.cells - embedding.cells.mean(axis=(0, 1))
    cells /= np.linalg.norm(cells, axis=2, keepdims=True) + 1e-9
    weights, answers = STILL + (1 - STILL) * moves * ~hand, list[tuple[np.ndarray, np.ndarray]]()

    def ask(*prompts: np.ndarray) -> tuple[np.ndarray, ...]:
        """Add these prompts' masks, and judge all."""
        answers.extend(model.masks_at(embedding, some) for some in prompts)
        logits, quality = map(np.concatenate, zip(*answers, strict=True))
        masks = np.array([without_specks(one) for one in logits])
        looks = objectness(picture, logits, masks, quality, close_up=is_photograph)
        looks *= (looks >= LEAST_OBJECTNESS) * (1 - (1 - HAND) * _mean_within(masks, hand))
        return logits, quality, masks, looks, looks * _mean_within(masks, weights)

    points = _points(cells, weights, POINTS_IN_A_PHOTOGRAPH if is_photograph else POINTS)[:, None]
    logits, quality, masks, looks, scores = ask(points, *[CENTRAL] * is_photograph)
    best = int(scores.argmax())
    # Around a moving thing, a loose box would add what holds it.
    if not is_photograph and scores[best] < MOVER * looks[best] and (box := box_of(logits[best])) is not None:
        logits, quality, masks, looks, scores = ask((box[:2] + box[2:] * GROWN).clip(0, 1))
    areas, fingers = masks.sum(axis=(1, 2)), holding_hand(picture, skin(picture, len(moves)))
    things: list[Found] = []
    while len(things) < THINGS and scores.any():
        best = int(scores.argmax())
        adds_no_hand = _mean_within(masks & ~masks[best], fingers) < fingers[masks[best]].mean() + 0.5
        best = _whole_of(best, masks, looks * (scores > 0) * adds_no_hand, weights, quality)
        if (box := box_of(logits[best])) is not None:
            features = np.tensordot(_reduced(masks[best], len(cells)), cells, 2)
            things.append(Found(place, box, float(scores.max()), features / np.linalg.norm(features)))
        scores *= (masks & masks[best]).sum(axis=(1, 2)) < 0.3 * np.minimum(areas, areas[best])
    return things


def _mean_within(masks: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.tensordot(masks, values.astype(np.float32)) / masks.sum(axis=(1, 2)).clip(min=1)


def _whole_of(
    best: int, masks: np.ndarray, looks: np.ndarray, weights: np.ndarray, quality: np.ndarray
) -> int:
    """A part, such as the inside of a cup, can outscore its object. Take the largest good mask around it.

    Around a thing that moves lie what it passes and what holds it. So there the mask must be as sure as the
    part's and move all over. But of a plain object that turns, only a detail is seen to move:
    that object is far larger and surer, or looks far more like one.
    """
    part, added = masks[best], masks & ~masks[best]
    is_good = ((masks & part).sum(axis=(1, 2)) >= 0.9 * part.sum()) & (looks >= WHOLE_LOOKS * looks[best])
    if (speed := weights[part].mean()) > MOVER:
        moves_too = np.tensordot(added, weights) >= 0.6 * speed * added.sum(axis=(1, 2))
        has_detail = (added.sum(axis=(1, 2)) > 3 * part.sum()) & (quality > quality[best])
        is_good &= (quality >= 0.9 * quality[best]) & moves_too | has_detail | (looks > 1.5 * looks[best])
    return int((masks.sum(axis=(1, 2)) * is_good).argmax())


def _points(cells: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Spread out, and densest on what moves and is unlike the border, so that a small object gets some."""
    side = len(cells)
    border = np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
    centres = (np.mgrid[:side, :side][::-1].reshape(2, -1).T + 0.5) / side
    unlike_border = (1 - (cells @ border.T).max(axis=2)) ** 2
    interest = (unlike_border * _reduced(weights, side)).ravel() * near_centre(centres)
    distances, points = np.ones(len(centres)), []
    for _ in range(count):
        points.append(centres[(interest * distances).argmax()])
        distances = np.minimum(distances, np.linalg.norm(centres - points[-1], axis=1))
    return np.array(points)


def _reduced(values: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(values.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
