"""From the model's masks to boxes, in 0-1 units."""

import cv2
import numpy as np

SPECK_BELOW = 0.05  # of the largest part's area


def without_specks(logits: np.ndarray, below: float = SPECK_BELOW) -> np.ndarray:
    """The mask's pixels. A hand may cut an object in two, so every part of some size stays."""
    _, parts, statistics, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA] * (np.arange(len(statistics)) > 0)
    return (areas > below * areas.max())[parts]


def box_of(logits: np.ndarray) -> np.ndarray | None:
    """Enlarged first, as the logits tell where an edge lies between two of their pixels."""
    pixels = without_specks(cv2.resize(logits, None, fx=8, fy=8))
    return np.array(cv2.boundingRect(pixels.view(np.uint8))) / len(pixels) if pixels.any() else None
