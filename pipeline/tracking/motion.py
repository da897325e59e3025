"""What moves in a picture, apart from the camera's own motion."""

from typing import Any

import cv2
import numpy as np

from objectplay.pipeline.tracking.objectness import skin

FLOW_SIDE, GRID = 192, 6  # pixels; the camera's motion is fitted to every so many of them
CHANGE = 12  # grey levels. Flow is a guess on a bare wall, so it counts only where the picture changes.
NOISE = 0.1  # pixels of flow
BACKGROUND = 0.7  # the quantile of a picture's speeds that stands for its background's
STILL, PLAINLY = 3, 15  # speeds, in those of the background


def moving(picture: np.ndarray, neighbours: list[np.ndarray], side: int) -> np.ndarray:
    """Side × side: 0 for a pixel that is still, up to 1 for one that plainly moves.

    Speeds are relative to the background's, so the parallax of a circling camera counts for little.
    Each is the least of those towards the neighbours, as flow is wrong where something is about to be hidden.
    """
    if not neighbours:
        return np.zeros((side, side), np.float32)
    speeds = np.min([_own_flow(_grey(picture), _grey(other)) for other in neighbours], axis=0)
    speeds = cv2.resize(speeds, (side, side), interpolation=cv2.INTER_AREA)
    return np.interp(speeds / (np.quantile(speeds, BACKGROUND) + NOISE), (STILL, PLAINLY), (0, 1))


def holding_hand(picture: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Where there is skin in a moving region that comes in from the edge, as a hand does with its arm."""
    _, regions = cv2.connectedComponents(cv2.dilate((moves > 0).view(np.uint8), np.ones((7, 7))))
    at_edge = np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    return skin(picture, len(moves)) & np.isin(regions, at_edge[at_edge > 0])


def _grey(picture: np.ndarray) -> np.ndarray:
    small = cv2.resize(picture, (FLOW_SIDE, FLOW_SIDE), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)


def _own_flow(here: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The length of the optical flow that is left once the other picture is aligned with this one."""
    dis: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    points = np.mgrid[:FLOW_SIDE:GRID, :FLOW_SIDE:GRID][::-1].reshape(2, -1).T.astype(np.float32)
    flow = dis.calc(here, other, None)[::GRID, ::GRID].reshape(-1, 2)
    camera, _ = cv2.findHomography(points, points + flow, cv2.RANSAC, 1)
    if camera is not None:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        other = cv2.warpPerspective(other, camera, here.shape, here.copy(), flags, cv2.BORDER_TRANSPARENT)
    change = cv2.blur(cv2.absdiff(here, other), (5, 5))
    return np.linalg.norm(dis.calc(here, other, None), axis=2) * (change / CHANGE).clip(max=1).astype(
        np.float32
    )
