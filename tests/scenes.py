"""Videos of a red and a blue square whose boxes are known, and a tracker that goes by colour alone."""

from itertools import chain

import cv2
import numpy as np

from objectplay.pipeline.tracking.masks import box_of
from objectplay.pipeline.tracking.things import Found
from tests.clips import encode

RED, BLUE = (30, 30, 220), (220, 60, 30)
BLUE_BOX = [140, 130, 40, 40]


def red_box(frame):
    return [20 + 2 * frame, 40, 48, 60]


def write_scene(path, count=49, hidden=(), grey=128):
    """192 px square, at 12 fps: every fourth frame is tracked."""
    frames = np.full((count, 192, 192, 3), grey, np.uint8)
    for number, image in enumerate(frames):
        cv2.rectangle(image, BLUE_BOX, BLUE, -1)
        if number not in hidden:
            cv2.rectangle(image, red_box(number), RED, -1)
    return encode(path, frames, fps=12, qp=0, preset="ultrafast")


def _mask(picture, colour):
    small = cv2.resize(picture, (96, 96), interpolation=cv2.INTER_NEAREST_EXACT).astype(int)
    return np.where(np.abs(small - colour).max(axis=2) < 40, 20, -20).astype(np.float32)


class ColourModel:
    """Follows the colour at the centre of the given box."""

    shown = 0

    def use_threads(self, count):
        pass

    def follow(self, picture, box, *directions, zoom):
        x, y = ((box[:2] + box[2:] / 2) * len(picture)).astype(int)
        for other in chain([picture], *directions):
            self.shown += 1
            yield _mask(other, picture[y, x])


def find_red(model, pictures, count, in_sequence):
    boxes = ((place, box_of(_mask(pictures(place), RED))) for place in reversed(range(count // 2 + 1)))
    return [Found(place, box, 1, np.ones(1)) for place, box in boxes if box is not None][:1]
