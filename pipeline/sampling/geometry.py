"""Clipping, interpolating and squaring boxes. A box is a row of left, top, width, height."""

import numpy as np


def clip(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    start, size = boxes[:, :2], boxes[:, 2:]
    cut_off = (-start).clip(min=0) + (start + size - (width, height)).clip(min=0)
    return np.hstack([start.clip(min=0), size - cut_off])


def interpolate(times: np.ndarray, given_times: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Boxes at `times`, linear between the given ones.

    A given box of NaN means out of view. The result is NaN between the boxes on either side of it,
    and before the first box and after the last.
    """
    boxes = np.column_stack([np.interp(times, given_times, side, np.nan, np.nan) for side in given.T])
    at = np.searchsorted(given_times, times).clip(max=len(given_times) - 1)
    return np.where((given_times[at] == times)[:, None], given[at], boxes)


def square(boxes: np.ndarray, width: int, height: int, pixel_aspect: float = 1.0) -> np.ndarray:
    """The whole-pixel rectangles to cut out.

    The shorter side grows about the centre, and the square shifts back inside the frame. Where it
    cannot fit, it takes the frame's full height or width, and is squeezed when it is resized.
    """
    start = np.floor(boxes[:, :2] + 1e-6)
    size = np.ceil(boxes[:, :2] + boxes[:, 2:] - 1e-6) - start
    shown = np.array([pixel_aspect, 1.0])
    side = np.rint((size * shown).max(axis=1, keepdims=True) / shown).clip(1, (width, height))
    corner = (start - (side - size) // 2).clip(0, (width, height) - side)
    return np.hstack([corner, side]).astype(np.int32)
