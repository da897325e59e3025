"""The part of a picture that the tracker looks at. Around the object, few pixels give enough detail."""

from typing import NamedTuple

import cv2
import numpy as np

from objectplay.pipeline.tracking.masks import without_specks
from objectplay.pipeline.tracking.pictures import SIDE

INPUT = 256  # the side at which the model sees a window
STRIDE = 4  # pixels in a cell of a mask
CELLS = SIDE // STRIDE
MARGIN, SMALLEST = 1.8, 36  # a window's side: in sides of the object's box, and at least so many cells
OUTSIDE = -20.0  # the logit of what the window does not show


class Window(NamedTuple):
    """In cells of the whole picture's mask."""

    left: int = 0
    top: int = 0
    width: int = CELLS
    height: int = CELLS

    @classmethod
    def around(cls, box: np.ndarray) -> "Window":
        """Of a box in 0-1 units."""
        size = np.ceil(MARGIN * box[2:] * CELLS).clip(SMALLEST, CELLS)
        corner = np.round((box[:2] + box[2:] / 2) * CELLS - size / 2).clip(0, CELLS - size)
        return cls(*map(int, (*corner, *size)))

    @classmethod
    def after(cls, mask: np.ndarray | None) -> "Window":
        """Around the mask, or the whole picture if the object was not seen."""
        return cls() if mask is None else cls.around(_rough_box(mask))

    def cut(self, picture: np.ndarray) -> np.ndarray:
        left, top, width, height = (STRIDE * cells for cells in self)
        return cv2.resize(picture[top : top + height, left : left + width], (INPUT, INPUT))

    def corners(self, box: np.ndarray) -> np.ndarray:
        """Two corners of a box in 0-1 units, in the pixels of `cut`."""
        return (np.array([box[:2], box[:2] + box[2:]]) * CELLS - self[:2]) / self[2:] * INPUT

    def paste(self, logits: np.ndarray) -> np.ndarray:
        """A mask of the window, as one of the whole picture."""
        whole = np.full((CELLS, CELLS), OUTSIDE, np.float32)
        left, top, width, height = self
        whole[top : top + height, left : left + width] = cv2.resize(logits, (width, height))
        return whole

    def may_miss(self, mask: np.ndarray | None) -> bool:
        """Whether the object may lie outside: it was not seen, or reaches a side within the picture."""
        if mask is None:
            return self != Window()
        first, last = self.corners(_rough_box(mask))
        is_inner_first, is_inner_last = np.array(self[:2]) > 0, np.add(self[:2], self[2:]) < CELLS
        return bool((is_inner_first & (first < STRIDE) | is_inner_last & (last > INPUT - STRIDE)).any())


def _rough_box(logits: np.ndarray) -> np.ndarray:
    return np.array(cv2.boundingRect(without_specks(logits).view(np.uint8))) / len(logits)
