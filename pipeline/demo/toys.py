"""Simple shaded 3D toys, drawn as polygons."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

# A toy is made of turned parts. A part is: its outline as (radius, height) pairs, its number of
# sides, the axis that it is turned about, and its centre.
_BALL = [(np.sin(angle), -np.cos(angle)) for angle in np.linspace(0, np.pi, 7)]


def _rod(radius: float, length: float) -> list[tuple[float, float]]:
    return [(0, -length / 2), (radius, -length / 2), (radius, length / 2), (0, length / 2)]


SHAPES: dict[str, list[tuple[Any, ...]]] = {
    "ball": [(_BALL, 10, 1, (0, 0, 0))],
    "block": [(_rod(0.95, 1.3), 4, 1, (0, 0, 0))],
    "cone": [([(0, -0.8), (0.7, -0.8), (0, 1.1)], 10, 1, (0, 0, 0))],
    "dumbbell": [(_rod(0.14, 1.2), 6, 0, (0, 0, 0))]
    + [(_rod(0.5, 0.4), 8, 0, (x, 0, 0)) for x in (-0.8, 0.8)],
    "hammer": [(_rod(0.13, 1.5), 6, 1, (0, -0.3, 0)), (_rod(0.33, 1.2), 6, 0, (0, 0.72, 0))],
    "table": [(_rod(1.05, 0.18), 4, 1, (0, 0.45, 0))]
    + [(_rod(0.11, 0.95), 4, 1, (x, -0.1, z)) for x in (-0.55, 0.55) for z in (-0.55, 0.55)],
}
_LIGHT = np.array([-0.4, -0.5, -0.77])


@dataclass
class Toy:
    faces: np.ndarray  # faces × 4 corners × xyz
    normals: np.ndarray
    colours: np.ndarray


def make_toy(shape: str, random: np.random.Generator) -> Toy:
    """One toy of a class, with proportions and colours of its own."""
    stretch = random.uniform(0.85, 1.15, 3)
    parts = []
    for outline, sides, axis, centre in SHAPES[shape]:
        radius, height = np.array(outline).T[:, :, None]
        angle = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
        grid = np.stack(np.broadcast_arrays(radius * np.cos(angle), height, radius * np.sin(angle)), -1)
        quads = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], 2).reshape(-1, 4, 3)
        parts.append((np.roll(quads, axis - 1, -1) + centre) * stretch)
    faces = np.concatenate(parts)
    normals = np.cross(faces[:, 2] - faces[:, 0], faces[:, 3] - faces[:, 1])
    colours = np.concatenate([np.tile(random.uniform(50, 255, 3), (len(part), 1)) for part in parts])
    return Toy(faces, normals / np.linalg.norm(normals, axis=1, keepdims=True), colours)


def draw(toy: Toy, image: np.ndarray, rotation: np.ndarray, centre: np.ndarray, scale: float) -> list[int]:
    """Paint the toy, far faces first, and return its box."""
    faces, normals = toy.faces @ rotation.T, toy.normals @ rotation.T
    corners = faces[..., :2] * scale + centre
    shades = (toy.colours * (0.35 + 0.65 * (normals @ _LIGHT).clip(min=0))[:, None]).tolist()
    polygons = np.rint(corners * 16).astype(np.int32)
    order = np.argsort(-faces[..., 2].mean(axis=1))
    for face in order[normals[order, 2] < 0]:
        cv2.fillConvexPoly(image, polygons[face], shades[face], cv2.LINE_AA, shift=4)
    start, end = np.floor(corners.min(axis=(0, 1))), np.ceil(corners.max(axis=(0, 1)))
    return [int(value) for value in (*start, *(end - start))]
