"""Clipping, interpolating and squaring boxes. A box is a row of left, top, width, height."""

import numpy as np

Side = int | np.ndarray  # of the frame: one for all boxes, or one for each


def clip(boxes: np.ndarray, width: Side, height: Side) -> np.ndarray:
    start, size = boxes[:, :2], boxes[:, 2:]
    cut_off = (-start).clip(min=0) + (start + size - np.stack([width, height], -1)).clip(min=0)
    return np.hstack([start.clip(min=0), size - cut_off])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that two boxes share, or each pair of rows."""
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    return (ends - np.maximum(a[..., :2], b[..., :2])).clip(min=0).prod(axis=-1)


def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The intersection over union of two boxes, or of each pair of rows."""
    shared = intersection(a, b)
    return shared / (a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - shared)


def around_rotated(box: list[float], degrees: float = 0, pivot: tuple[float, float] = (0, 0)) -> list[float]:
    """The upright box around one that is turned clockwise about a point, or was drawn from another corner."""
    left, top, width, height = box
    if not width or not height:
        return [left, top, 0, 0]
    if not degrees % 360:
        return [round(v, 6) for v in (left + min(width, 0), top + min(height, 0), abs(width), abs(height))]
    corners = np.array([left + x + 1j * (top + y) for x in (0, width) for y in (0, height)])
    turned = (corners - complex(*pivot)) * np.exp(1j * np.radians(degrees)) + complex(*pivot)
    return around(np.column_stack([turned.real, turned.imag]).round(6))


def around_ellipse(box: list[float], degrees: float) -> list[float]:
    """The upright box around the ellipse within this one, turned about its centre."""
    left, top, width, height = box
    if not width or not height:
        return [left, top, 0, 0]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    size = np.hypot([width * cos, width * sin], [height * sin, height * cos])
    return np.hstack([(left + width / 2, top + height / 2) - size / 2, size]).round(6).tolist()


def between(start: list[float], end: list[float], shares: np.ndarray) -> list[list[float]]:
    """Boxes, each followed by its degrees, at these shares of the way. They turn the shorter way round."""
    change = np.subtract(end, start, dtype=float)
    change[4] = 180 - (180 - change[4]) % 360
    return (start + np.outer(shares, change)).tolist()


def around(points: np.ndarray) -> list[float]:
    """The box around rows of x and y."""
    return [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]


def interpolate(times: np.ndarray, given_times: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Boxes at `times`, linear between the given ones.

    A given box of NaN means out of view. The result is NaN between the boxes on either side of it,
    and before the first box and after the last.
    """
    boxes = np.column_stack([np.interp(times, given_times, side, np.nan, np.nan) for side in given.T])
    at = np.searchsorted(given_times, times).clip(max=len(given_times) - 1)
    return np.where((given_times[at] == times)[:, None], given[at], boxes)


def square(boxes: np.ndarray, width: Side, height: Side, pixel_aspect: float = 1.0) -> np.ndarray:
    """The whole-pixel rectangles to cut out.

    The shorter side grows about the centre, and the square shifts back inside the frame. Where it
    cannot fit, it takes the frame's full height or width, and is squeezed when it is resized.
    """
    start = np.floor(boxes[:, :2] + 1e-6)
    size = np.ceil(boxes[:, :2] + boxes[:, 2:] - 1e-6) - start
    shown, frame = np.array([pixel_aspect, 1.0]), np.stack([width, height], -1)
    side = np.rint((size * shown).max(axis=1, keepdims=True) / shown).clip(1, frame)
    corner = (start - (side - size) // 2).clip(0, frame - side)
    return np.hstack([corner, side]).astype(np.int32)


def central_square(frame_width: int, frame_height: int, pixel_aspect: float = 1.0) -> list[float]:
    """The largest box that is shown as a square."""
    side = min(frame_width * pixel_aspect, frame_height)
    width, height = round(side / pixel_aspect), round(side)
    return list(map(float, ((frame_width - width) // 2, (frame_height - height) // 2, width, height)))
