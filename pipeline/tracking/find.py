"""Finding the object that a video shows, when no box names it.

The model outlines whatever lies at a point: an object, a part of one, a hand, the table. The one that is
shown is large, near the centre, sharply outlined all round, and not joined to anything that leaves the frame.
"""

from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from objectplay.pipeline.tracking.masks import box_of, without_specks
from objectplay.pipeline.tracking.pictures import Pictures

if TYPE_CHECKING:
    from objectplay.pipeline.tracking.model import Model

POINTS = 48
FRAMES, FRAMES_IF_NONE = 5, 16  # the most that are searched
CENTRE_SPREAD = 0.3  # of the frame's side
EDGE_PIXELS = 3  # of a mask; the model's often stop this far short of the frame's edge
LEAST_SCORE = 0.5  # a bare wall has about 0.02, and a small toy in a hand 2
WHOLE_SCORE = 0.5  # of the best score, for a mask around the best one to take its place
LEAST_STABILITY = 0.25  # of a mask at the edge, for it to count against others
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Found(NamedTuple):
    """The likeliest object in one picture."""

    place: int
    box: np.ndarray  # in 0-1 units
    score: float
    features: np.ndarray  # its mean feature, of length 1


def search(model: "Model", pictures: Pictures, count: int) -> list[Found]:
    """The likeliest object in each of a few pictures. The first is the one most like the others."""
    for wanted in (min(1 + count // 6, FRAMES), min(count, FRAMES_IF_NONE)):
        places = ((np.arange(wanted) + 0.5) * count / wanted).astype(int).tolist()
        if found := [one for place in places if (one := _likeliest(model, pictures(place), place))]:
            features = np.array([one.features for one in found])
            support = (features @ features.T).clip(min=0) ** 2 @ np.sqrt([one.score for one in found])
            return [found[i] for i in np.argsort(-support * np.sqrt([one.score for one in found]))]
    return []


def _likeliest(model: "Model", picture: np.ndarray, place: int) -> Found | None:
    embedding = model.embed(picture)
    cells = embedding.cells - embedding.cells.mean(axis=(0, 1))
    cells /= np.linalg.norm(cells, axis=2, keepdims=True) + 1e-9
    logits, quality = model.masks_at(embedding, _points(cells))
    masks = np.array([without_specks(one) for one in logits])
    scores = _scores(picture, logits, masks, quality)
    best = _whole_of_best(masks, scores)
    if scores[best] < LEAST_SCORE or (box := box_of(logits[best])) is None:
        return None
    weights = cv2.resize(masks[best].astype(np.float32), cells.shape[:2], interpolation=cv2.INTER_AREA)
    features = np.tensordot(weights, cells, 2)
    return Found(place, box, float(scores[best]), features / np.linalg.norm(features))


def _whole_of_best(masks: np.ndarray, scores: np.ndarray) -> int:
    """A part, such as the inside of a cup, can outscore its object. Take the largest good mask around it."""
    best = masks[scores.argmax()]
    around = (masks & best).sum(axis=(1, 2)) >= 0.9 * best.sum()
    return int((masks.sum(axis=(1, 2)) * (around & (scores >= WHOLE_SCORE * scores.max()))).argmax())


def _near_centre(points: np.ndarray) -> np.ndarray:
    return np.exp(-((points - 0.5) ** 2).sum(axis=1) / (2 * CENTRE_SPREAD**2))


def _points(cells: np.ndarray) -> np.ndarray:
    """Spread out, and densest where the picture is unlike its border, so that a small object gets some."""
    side = len(cells)
    border = np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
    centres = (np.mgrid[:side, :side][::-1].reshape(2, -1).T + 0.5) / side
    weights = (1 - (cells @ border.T).max(axis=2).ravel()) ** 2 * _near_centre(centres)
    distances, points = np.ones(len(centres)), []
    for _ in range(POINTS):
        points.append(centres[(weights * distances).argmax()])
        distances = np.minimum(distances, np.linalg.norm(centres - points[-1], axis=1))
    return np.array(points)


def _scores(picture: np.ndarray, logits: np.ndarray, masks: np.ndarray, quality: np.ndarray) -> np.ndarray:
    side = masks.shape[1]
    boxes = np.array([cv2.boundingRect(mask.view(np.uint8)) for mask in masks]) / side
    stability = (logits > 1).sum(axis=(1, 2)) / (logits > -1).sum(axis=(1, 2)).clip(min=1)
    small = cv2.cvtColor(cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2LAB)
    steps = np.linalg.norm(cv2.morphologyEx(small, cv2.MORPH_GRADIENT, _NEIGHBOURS), axis=2)
    outlines = np.array([_outline(mask, steps) for mask in masks])
    size_and_shape = np.sqrt(boxes[:, 2] * boxes[:, 3] * stability * outlines)
    return (
        size_and_shape * _near_centre(boxes[:, :2] + boxes[:, 2:] / 2) * _detached(masks, quality, stability)
    )


def _outline(mask: np.ndarray, steps: np.ndarray) -> float:
    """The mean change of colour along the outline, times that along its weakest stretch, such as a wrist."""
    along = steps[cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, _NEIGHBOURS) > 0]
    return float(along.mean() * np.quantile(along, 0.15)) if len(along) else 0


def _detached(masks: np.ndarray, quality: np.ndarray, stability: np.ndarray) -> np.ndarray:
    """Near 0 for a mask that resembles one at the frame's edge, or lies within a confident one: an arm."""
    at_edge = np.array([_reaches_edge(mask) for mask in masks]) & (stability > LEAST_STABILITY)
    rows = masks.reshape(len(masks), -1).astype(np.float32)
    areas = rows.sum(axis=1).clip(min=1)
    shared = rows @ rows[at_edge].T
    resemblance = (shared / (areas[:, None] + areas[at_edge] - shared)).max(axis=1, initial=0)
    arms = at_edge & (areas < rows.shape[1] / 2)  # a larger one is the scene, with the object in it
    within = rows @ (rows[arms] * quality[arms, None] ** 4).max(axis=0, initial=0) / areas
    return (1.05 - resemblance) * np.sqrt((1 - within).clip(min=0.1))


def _reaches_edge(mask: np.ndarray) -> bool:
    """Its main part, as a stray patch at the edge says nothing of the rest."""
    main = without_specks(mask, below=0.99)
    sides = (main, main[::-1], main.T, main.T[::-1])
    return sum(side[:EDGE_PIXELS].any(axis=0).sum() for side in sides) > 0.1 * np.sqrt(main.sum())
