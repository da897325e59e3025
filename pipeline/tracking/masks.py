"""The model's masks: their boxes, in 0-1 units, their outlines, and whether they are of the object."""

import cv2
import numpy as np

from objectplay.pipeline.media.outline import trace

SPECK_BELOW = 0.05  # of the largest part's area
# The model is less sure of rims and thin parts, such as horns. They count, up to this share of a side.
FRINGE_LOGIT, FRINGE_REACH = -2, 0.05
# The less of a mask has colours that the object has shown before, the surer the model must be.
# Its logit of presence is about 9 for an object in plain view, and 3 for one among others like it.
FAMILIAR_SHARES, LEAST_LOGITS = (0.05, 0.2, 0.35, 0.9), (8.5, 7.0, 2.5, 0.0)
BINS = 12  # along each axis of CIELAB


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


def outline_of(logits: np.ndarray, frame_size: np.ndarray) -> str:
    return trace(without_specks(cv2.resize(logits, None, fx=4, fy=4)), frame_size.tolist())


class Appearance:
    """The colours that one object has shown. While it is hidden, the model outlines what took its place."""

    def __init__(self) -> None:
        self._histogram = np.zeros((BINS,) * 3, np.float32)

    def accepts(self, picture: np.ndarray, logits: np.ndarray, presence: float) -> bool:
        """Judge a mask, and learn from it if it is of the object."""
        small = cv2.resize(picture, logits.shape, interpolation=cv2.INTER_AREA)
        pixels = (logits > 0).view(np.uint8)
        counts = cv2.calcHist(
            [cv2.cvtColor(small, cv2.COLOR_BGR2LAB)], [0, 1, 2], pixels, [BINS] * 3, [0, 256] * 3
        )
        shares = counts / max(1, counts.sum())
        familiar = np.minimum(shares, 2 * self._histogram).sum() if self._histogram.any() else 1
        if not pixels.any() or presence < np.interp(familiar, FAMILIAR_SHARES, LEAST_LOGITS):
            return False
        self._histogram = np.maximum(self._histogram, shares)
        return True
