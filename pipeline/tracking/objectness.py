"""How much each of a picture's masks looks like a thing that is being shown, from that picture alone.

The model outlines whatever lies at a point: an object, a part of one, a hand, the table. The one that is
shown is large, near the centre, sharply outlined all round, and not joined to anything that leaves the frame.
"""

import cv2
import numpy as np

from objectplay.pipeline.tracking.masks import without_specks

CENTRE_SPREAD = 0.3  # of the frame's side
EDGE_PIXELS = 3  # of a mask; the model's often stop this far short of the frame's edge
TOUCHES, SURROUNDS = 0.1, 0.9  # a mask's contact with the edge, as an arm's and as a background's
LEAST_STABILITY = 0.25  # of a mask at the edge, for it to count against others
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def near_centre(points: np.ndarray) -> np.ndarray:
    return np.exp(-((points - 0.5) ** 2).sum(axis=1) / (2 * CENTRE_SPREAD**2))


def skin(picture: np.ndarray, side: int) -> np.ndarray:
    """Skin of any tone has about one hue. So have wood and fur, so this alone rules nothing out."""
    small = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
    hue, saturation, value = cv2.split(cv2.cvtColor(small, cv2.COLOR_BGR2HSV))
    return ((hue <= 17) | (hue >= 165)) & (saturation > 25) & (saturation < 165) & (value > 35)


def objectness(
    picture: np.ndarray, logits: np.ndarray, masks: np.ndarray, quality: np.ndarray, *, close_up: bool
) -> np.ndarray:
    """In a `close_up`, as photographs often are, the object itself may be cut off by the frame."""
    side = masks.shape[1]
    boxes = np.array([cv2.boundingRect(mask.view(np.uint8)) for mask in masks]) / side
    stability = (logits > 1).sum(axis=(1, 2)) / (logits > -1).sum(axis=(1, 2)).clip(min=1)
    small = cv2.cvtColor(cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2LAB)
    steps = np.linalg.norm(cv2.morphologyEx(small, cv2.MORPH_GRADIENT, _NEIGHBOURS), axis=2)
    outlines = np.array([_outline(mask, steps) for mask in masks])
    size_and_shape = np.sqrt(boxes[:, 2] * boxes[:, 3] * stability * outlines)
    contact = np.array([_edge_contact(mask) for mask in masks])
    at_edge = (contact > TOUCHES) & (stability > LEAST_STABILITY)
    if close_up:
        is_skin = (masks & skin(picture, side)).sum(axis=(1, 2)) > 0.5 * masks.sum(axis=(1, 2))
        at_edge &= is_skin | (contact > SURROUNDS)
        size_and_shape *= np.sqrt(quality.clip(min=0)) / (1 + (contact / SURROUNDS) ** 2)
    return size_and_shape * near_centre(boxes[:, :2] + boxes[:, 2:] / 2) * _detached(masks, quality, at_edge)


def _outline(mask: np.ndarray, steps: np.ndarray) -> float:
    """The mean change of colour along the outline, times that along its weakest stretch, such as a wrist."""
    along = steps[cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, _NEIGHBOURS) > 0]
    return float(along.mean() * np.quantile(along, 0.15)) if len(along) else 0


def _detached(masks: np.ndarray, quality: np.ndarray, at_edge: np.ndarray) -> np.ndarray:
    """Near 0 for a mask that resembles one at the frame's edge, or lies within a confident one: an arm."""
    rows = masks.reshape(len(masks), -1).astype(np.float32)
    areas = rows.sum(axis=1).clip(min=1)
    shared = rows @ rows[at_edge].T
    resemblance = (shared / (areas[:, None] + areas[at_edge] - shared)).max(axis=1, initial=0)
    arms = at_edge & (areas < rows.shape[1] / 2)  # a larger one is the scene, with the object in it
    within = rows @ (rows[arms] * quality[arms, None] ** 4).max(axis=0, initial=0) / areas
    return (1.05 - resemblance) * np.sqrt((1 - within).clip(min=0.1))


def _edge_contact(mask: np.ndarray) -> float:
    """Its length along the frame's edge, in sides of the mask. Stray patches do not count."""
    main = without_specks(mask, below=0.99)
    sides = (main, main[::-1], main.T, main.T[::-1])
    return float(sum(side[:EDGE_PIXELS].any(axis=0).sum() for side in sides) / np.sqrt(max(1, main.sum())))
