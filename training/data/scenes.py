"""Putting an object in a new place: rotated, or cut out by its mask and pasted small on another background.

The backgrounds are "dead leaves" pictures: overlapping random shapes with the statistics of photographs
(Lee, Mumford and Huang 2001). They need no download, and show none of the objects.
"""

from functools import cache

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from objectplay.training.settings import Augment

SMALLEST = 0.25  # a pasted object's side, as a share of the view's
ELLIPSE_RADII = 0.55, 1.25  # without a mask, a central ellipse is pasted; 1 reaches the edge of the image
FEWEST_SHAPES, MOST_SHAPES = 10, 500  # in one background
TILES, TILE_SIDE = 10, 160  # the backgrounds are a grid of so many pictures each way, of so many pixels


def draw_scenes(random: np.random.Generator, windows: np.ndarray, settings: Augment) -> np.ndarray:
    """Views × 15: affine maps into the image and into the backgrounds, 1 if pasted, and an ellipse's radii.

    A view that is not pasted shows its window of the resized crop.
    """
    count = len(windows)
    pasted, centres, sides = random.random((count, 1)) < settings.paste, windows[:, :2], windows[:, 2:]
    shares = random.uniform(SMALLEST, 1, (count, 1))
    sides = np.where(pasted, sides / np.sqrt(sides.prod(axis=1, keepdims=True)) / shares, sides)
    to_image = _rotations(np.radians(settings.rotate) * random.uniform(-1, 1, count)) * sides[:, None, :]
    in_view = random.uniform(-1, 1, (count, 2)) * (1 - shares)
    centres = np.where(pasted, -np.einsum("nij,nj->ni", to_image, in_view), centres)
    to_background = _rotations(random.uniform(0, 2 * np.pi, count)) * random.uniform(0.3, 1.2, (count, 1, 1))
    maps = (
        np.dstack([to_image, centres]),
        np.dstack([to_background / TILES, random.uniform(-1, 1, (count, 2))]),
    )
    radii = random.uniform(*ELLIPSE_RADII, (count, 2))
    return np.hstack([*(one.reshape(count, 6) for one in maps), pasted, radii]).astype(np.float32)


def _rotations(angles: np.ndarray) -> np.ndarray:
    cosine, sine = np.cos(angles), np.sin(angles)
    return np.array([[cosine, -sine], [sine, cosine]]).transpose(2, 0, 1)


def compose(images: Tensor, scenes: Tensor, backgrounds: Tensor) -> Tensor:
    """RGB views from 0 to 255, of images that may have a mask as their fourth channel."""
    count, channels, size, _ = images.shape
    into_image, into_background = (_grid(scenes[:, start : start + 6], size) for start in (0, 6))
    front = F.grid_sample(images.float(), into_image, padding_mode="border", align_corners=False)
    back = F.grid_sample(
        backgrounds.expand(count, -1, -1, -1), into_background, padding_mode="reflection", align_corners=False
    )
    x, y = into_image[:, None].unbind(4)
    pasted, across, down = scenes[:, 12:, None, None, None].unbind(1)
    cut_out = ((x / across).square_() + (y / down).square_() < 1).float()
    if channels == 4:
        has_mask = images[:, 3:].amin((2, 3), keepdim=True) < 255
        cut_out = torch.where(has_mask, front[:, 3:] / 255, cut_out)
    cover = (x.abs().maximum(y.abs()) <= 1) * (1 - pasted * (1 - cut_out))
    return back.lerp_(front[:, :3], cover)


def _grid(maps: Tensor, size: int) -> Tensor:
    """As `F.affine_grid`, which autocast would round."""
    centres = (2 * torch.arange(size, device=maps.device) + 1) / size - 1
    by_x, by_y, offset = maps.view(-1, 1, 1, 2, 3).unbind(4)
    return by_x * centres[:, None] + torch.addcmul(offset, by_y, centres[:, None, None])


@cache
def backgrounds() -> np.ndarray:
    """3 × side × side, from 0 to 255. They are the same in every run."""
    random = np.random.default_rng(0)
    rows = [np.hstack([_dead_leaves(random) for _ in range(TILES)]) for _ in range(TILES)]
    return np.vstack(rows).transpose(2, 0, 1).astype(np.float32, order="C")


def _dead_leaves(random: np.random.Generator) -> np.ndarray:
    """Ellipses, rectangles and lettering, mostly small, in one palette and under uneven light."""
    count = round(FEWEST_SHAPES * (MOST_SHAPES / FEWEST_SHAPES) ** random.random())
    tint = random.uniform(30, 225, 3)
    picture = np.full((TILE_SIDE, TILE_SIDE, 3), tint, np.uint8)
    diameters = TILE_SIDE / (np.arange(count) + random.random(count) + 0.5)[:, None] ** 0.5
    shapes = zip(
        random.uniform(0, TILE_SIDE, (count, 2)).tolist(),
        (diameters * random.lognormal(0, 0.7, (count, 2))).tolist(),
        random.uniform(0, 180, count).tolist(),
        strict=True,
    )
    colours = tint / 2 + random.uniform(-70, 190, (count, 1))
    colours += random.normal(0, 1, (count, 3)) * random.uniform(0, 80) * random.exponential(1, (count, 1))
    for number, (shape, colour) in enumerate(zip(shapes, colours.clip(0, 255).tolist(), strict=True)):
        (x, y), (width, _), _ = shape
        if number % 2:
            cv2.ellipse(picture, shape, colour, -1, cv2.LINE_AA)
        elif number % 10 == 4:
            text = "".join(map(chr, random.integers(65, 91, 6)))
            cv2.putText(
                picture, text, (int(x) - 20, int(y)), cv2.FONT_HERSHEY_SIMPLEX, min(width / 30, 2), colour, 2
            )
        else:
            cv2.fillConvexPoly(picture, cv2.boxPoints(shape).astype(np.int32), colour, cv2.LINE_AA)
    light = np.ones((TILE_SIDE, TILE_SIDE), np.float32)
    for cells in (4, 16, 64):
        noise = random.normal(0, random.uniform(0, 0.35) / cells**0.25, (cells, cells)).astype(np.float32)
        light += cv2.resize(noise, (TILE_SIDE, TILE_SIDE), interpolation=cv2.INTER_CUBIC)
    return cv2.GaussianBlur(picture * light[..., None], (0, 0), random.uniform(0.3, 1.2)).clip(0, 255)
