"""From the model's masks to boxes, in 0-1 units."""

import cv2
import numpy as np

SPECK_BELOW = 0.05  # of the largest part's area
# The model is less sure of rims and thin parts, such as horns. They count, up to this share of a side.
FRINGE_LOGIT, FRINGE_REACH = -2, 0.05


def without_specks(logits: np.ndarray, below: float = SPECK_BELOW) -> np.ndarray:
    """The mask's pixels. A hand may cut an object in two, so every part of some size stays."""
    _, parts, statistics, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA] * (np.arange(len(statistics)) > 0)
    return (areas > below * areas.max())[parts]


def box_of(logits: np.ndarray) -> np.ndarray | None:
    """Enlarged first, as the logits tell where an edge lies between two of their pixels."""
    large = cv2.resize(logits, None, fx=8, fy=8)
    left, top, width, height = cv2.boundingRect(without_specks(large).view(np.uint8))
    if not width:
        return None
    across, down = round(FRINGE_REACH * width), round(FRINGE_REACH * height)
    x, y = max(0, left - across), max(0, top - down)
    fringed = large[y : top + height + down, x : left + width + across] > FRINGE_LOGIT
    return np.add(cv2.boundingRect(fringed.view(np.uint8)), (x, y, 0, 0)) / len(large)
