"""Motion against a shaking camera, the hand that holds, and the tracker's window."""

import cv2
import numpy as np
import pytest

from objectplay.pipeline.sampling.geometry import overlap
from objectplay.pipeline.tracking.masks import box_of
from objectplay.pipeline.tracking.motion import holding_hand, moving
from objectplay.pipeline.tracking.window import INPUT, STRIDE, Window


def texture(seed, side):
    return cv2.resize(
        np.random.default_rng(seed).integers(0, 255, (side // 12, side // 12, 3), np.uint8), (side, side)
    )


def filmed(step, speed):
    """The camera pans and rolls, and a square moves over the scene."""
    scene = texture(0, 480)
    scene[200:272, 180 + speed * step :][:, :72] = texture(1, 72)
    camera = cv2.getRotationMatrix2D((240, 240), 2 * step, 1) - [[0, 0, 48 + 9 * step], [0, 0, 48]]
    return cv2.warpAffine(scene, camera, (384, 384))


@pytest.mark.parametrize("speed", [0, 12])
def test_the_cameras_own_motion_does_not_count(speed):
    moves, square = moving(filmed(0, speed), [filmed(-1, speed), filmed(1, speed)], 96), np.s_[40:54, 35:49]
    assert moves[square].mean() == pytest.approx(min(speed, 1), abs=0.2)
    moves[32:62, 27:57] = 0
    assert moves.mean() < 0.02


@pytest.mark.parametrize("tone", [(170, 190, 235), (90, 125, 175), (35, 50, 80)])
def test_skin_is_a_hand_only_at_the_end_of_something_that_moves_in_from_the_edge(tone):
    picture, moves = np.full((96, 96, 3), 200, np.uint8), np.zeros((96, 96))
    picture[10:20, 30:45] = picture[60:80, 40:60] = tone  # a hand, and a wooden toy
    moves[10:20, :55] = moves[60:80, 40:60] = 1  # a sleeve leads to the hand, and what it holds lies beyond
    assert cv2.boundingRect(holding_hand(picture, moves).view(np.uint8)) == (30, 10, 15, 10)


def test_a_mask_in_a_window_comes_back_to_its_place_in_the_picture():
    random = np.random.default_rng(0)
    for _ in range(30):
        size = random.integers(40, 300, 2)
        box, picture = np.r_[random.integers(0, 384 - size), size], np.zeros((384, 384), np.uint8)
        window = Window.around(box / 384)
        seen = window.cut(cv2.rectangle(picture, box.tolist(), 255, -1))
        mask = window.paste(
            cv2.resize(seen, (INPUT // STRIDE,) * 2, interpolation=cv2.INTER_AREA) - np.float32(128)
        )
        assert overlap(box_of(mask), box / 384) > 0.9 and not window.may_miss(mask)
        left, top, width, height = cv2.boundingRect((seen > 127).view(np.uint8))
        assert np.allclose(window.corners(box / 384), [[left, top], [left + width, top + height]], atol=2)


def test_a_window_may_miss_what_is_unseen_or_cut_off():
    window, full = Window(0, 0, 40, 40), np.ones((64, 64), np.float32)
    assert window.may_miss(None) and window.may_miss(window.paste(full))
    assert not Window().may_miss(None) and not Window().may_miss(Window().paste(full))
