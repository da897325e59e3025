"""An object's outline in a frame: its mask as polygons, in a short text that JSON and Parquet can hold."""

from base64 import b64decode, b64encode
from collections.abc import Sequence

import cv2
import numpy as np

FRACTION_BITS = 1  # a corner is stored in half pixels of the upright frame
TOLERANCE = 0.003  # of the object's size, by which the polygons may differ from the mask
MAX_POLYGONS = 16  # the largest parts and holes
_STORED = np.dtype("<u2")


def trace(mask: np.ndarray, frame_size: Sequence[int]) -> str:
    """The outline of a boolean mask that covers the whole frame, at any resolution."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    tolerance = max(0.5, TOLERANCE * max(cv2.boundingRect(mask.view(np.uint8))[2:]))
    scale = np.divide(frame_size, mask.shape[::-1]) * 2**FRACTION_BITS
    polygons = []
    for contour in sorted(contours, key=cv2.contourArea, reverse=True)[:MAX_POLYGONS]:
        corners = (cv2.approxPolyDP(contour, tolerance, closed=True) + 0.5) * scale
        polygons.append(b64encode(corners.round().clip(0, 2**16 - 1).astype(_STORED).tobytes()).decode())
    return " ".join(polygons)


def to_png(outline: str, crop: Sequence[int], size: int) -> bytes:
    """The crop's mask, white on the object. Without an outline it is all white."""
    mask = np.full((size, size), 0 if outline else 255, np.uint8)
    polygons, subpixel_bits = [], 4
    for text in outline.split():
        corners = np.frombuffer(b64decode(text), _STORED).reshape(-1, 2) / 2**FRACTION_BITS
        in_crop = (corners - crop[:2]) * size / crop[2:] - 0.5
        polygons.append(np.rint(in_crop * 2**subpixel_bits).astype(np.int32))
    cv2.fillPoly(mask, polygons, 255, shift=subpixel_bits)
    return cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
