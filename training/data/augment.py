"""Augmenting whole batches: a resized crop, colour jitter, grayscale, a shift and a flip, in that order.

Each view's parameters are drawn on the host. Applying them is the same arithmetic for every view,
with no branch and no wait for the device. With `rotate` or `paste`, scenes.py makes the resized crop.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from objectplay.training.data import scenes
from objectplay.training.hardware import Hardware
from objectplay.training.settings import Augment

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
_CPU_CHUNK_PIXELS = 400_000  # so that the many passes over a chunk stay in the cache

Planes = Sequence[Tensor]  # red, green and blue, each views × size × size, from 0 to 1


@dataclass(frozen=True)
class Draws:
    """A row for each view."""

    factors: np.ndarray  # brightness, contrast, saturation and hue, as torchvision takes them
    order: np.ndarray  # in which those four are applied
    gray: np.ndarray
    shift: np.ndarray  # in pixels: up, left
    flip: np.ndarray
    window: np.ndarray  # of the resized crop: centre x and y from -1 to 1, width and height from 0 to 1
    scene: np.ndarray | None = None  # in place of the window, as `draw_scenes` gives it

    def __getitem__(self, rows: slice) -> "Draws":
        return Draws(**{name: values[rows] for name, values in vars(self).items() if values is not None})


def draw(random: np.random.Generator, count: int, size: int, settings: Augment) -> Draws:
    """The random parameters of `count` views of `size` pixels."""
    jittered = random.random((count, 1)) < settings.jitter
    strengths = [settings.brightness, settings.contrast, settings.saturation, settings.hue]
    padding = round(size * settings.shift)
    draws = Draws(
        factors=[1, 1, 1, 0] + random.uniform(-1, 1, (count, 4)) * strengths * jittered,
        order=random.random((count, 4)).argsort(axis=1),
        gray=random.random(count) < settings.grayscale,
        shift=random.integers(-padding, padding + 1, (count, 2)),
        flip=random.random(count) < settings.flip,
        window=_windows(random, count, settings),
    )
    if settings.rotate or settings.paste:
        return replace(draws, scene=scenes.draw_scenes(random, draws.window, settings))
    return draws


def _windows(random: np.random.Generator, count: int, settings: Augment) -> np.ndarray:
    if not (settings.crop or settings.stretch):
        return np.tile(np.float32([0, 0, 1, 1]), (count, 1))  # type: ignore[arg-type]
    area = random.uniform(1 - settings.crop, 1, count)
    aspect = (1 + settings.stretch) ** random.uniform(-1, 1, count)
    sides = np.sqrt(np.column_stack([area * aspect, area / aspect])).clip(max=1)
    return np.hstack([random.uniform(-1, 1, (count, 2)) * (1 - sides), sides]).astype(np.float32)


def blend_weights(draws: Draws) -> np.ndarray:
    """Views × 7 × 3: the weights of a pixel, its gray and the image's mean gray, for seven blends.

    Brightness, contrast, saturation and grayscale are all such blends. Three slots come before the
    change of hue, three after it, and grayscale last. A slot that a view does not use changes nothing.
    """
    views = np.arange(len(draws.order))
    weights = np.zeros((len(views), 7, 3), np.float32)
    weights[:, :, 0] = 1
    position = draws.order.argsort(axis=1)
    for kind, towards in ((BRIGHTNESS, None), (CONTRAST, 2), (SATURATION, 1)):
        slot = np.where(position[:, kind] < position[:, HUE], position[:, kind], position[:, kind] + 2)
        weights[views, slot, 0] = draws.factors[:, kind]
        if towards:
            weights[views, slot, towards] = 1 - draws.factors[:, kind]
    weights[draws.gray, 6] = (0, 1, 0)
    return weights


def _gray(planes: Planes) -> Tensor:
    red, green, blue = planes
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _blend(planes: Planes, weights: Tensor, mean: Tensor | None) -> Planes:
    own, of_gray, of_mean = weights[:, :, None, None].unbind(1)
    gray = _gray(planes)
    mean = gray.mean((1, 2), keepdim=True) if mean is None else mean
    base = torch.addcmul(mean * of_mean, gray, of_gray)
    return [torch.addcmul(base, plane, own).clamp_(0, 1) for plane in planes]


def _shift_hue(planes: Planes, shifts: Tensor) -> Planes:
    """As through HSV and back: each pixel keeps its highest and lowest channel value."""
    red, green, blue = planes
    high, low = red.maximum(green).maximum(blue), red.minimum(green).minimum(blue)
    chroma = high - low
    from_red = (high - red).add_(green).add_(blue).sub_(low, alpha=2).div_(chroma.mul(6).clamp_(min=1e-12))
    hue = from_red.copysign_(green - blue).add_(shifts[:, None, None])
    from_primaries = (hue - primary / 3 for primary in range(3))
    distances = (offset.sub_(offset.round()).abs_() for offset in from_primaries)
    return [torch.addcmul(high, far.clamp_(1 / 6, 2 / 6).sub_(1 / 6), chroma, value=-6) for far in distances]


def _change_colours(images: Tensor, weights: Tensor, hue: Tensor, mean: Tensor | None = None) -> Planes:
    """`mean` is the gray that the change of contrast blends with. Without it, each slot finds its own."""
    planes: Planes = [plane / 255 for plane in images.unbind(1)]
    for slot in range(7):
        if slot == 3:
            planes = _shift_hue(planes, hue)
        planes = _blend(planes, weights[:, slot], mean)
    return planes


def resized_crop(images: Tensor, window: Tensor) -> Tensor:
    """Each image's window, enlarged bilinearly to the image's size."""
    size = images.shape[-1]
    centres = (2 * torch.arange(size, device=images.device) + 1) / size - 1
    x, y = torch.addcmul(window[:, :2, None], window[:, 2:, None], centres).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), 3)
    return F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)


def _shift_and_flip(images: Tensor, shift: Tensor, flip: Tensor, padding: int) -> Tensor:
    count, _, size, _ = images.shape
    line = torch.arange(size, device=images.device)
    rows = line + padding + shift[:, :1]
    columns = torch.where(flip[:, None], size - 1 - line, line) + padding + shift[:, 1:]
    places = (rows[:, :, None] * (size + 2 * padding) + columns[:, None, :]).view(count, 1, -1)
    return F.pad(images, [padding] * 4).flatten(2).gather(2, places.expand(-1, 3, -1)).view_as(images)


def transform(
    images: Tensor, weights: Tensor, hue: Tensor, shift: Tensor, flip: Tensor, padding: int
) -> Planes:
    """Values from 0 to 255 to augmented ones from 0 to 1. No shift is more than `padding`."""
    coloured = torch.stack(list(_change_colours(images, weights, hue)), 1)
    return _shift_and_flip(coloured, shift, flip, padding).unbind(1)


def transform_in_two_passes(
    images: Tensor, weights: Tensor, hue: Tensor, shift: Tensor, flip: Tensor, padding: int
) -> Planes:
    """The same values by twice the arithmetic, for a compiler: the first pass finds the mean gray.

    With no mean to wait for between the blends, each pass fuses, and moves half as many bytes in all.
    """
    from_contrast = (weights[:, :, 2] != 0).cumsum(1) > 0
    unchanged = (torch.arange(3, device=images.device) == 0).float()
    earlier = torch.where(from_contrast[:, :, None], unchanged, weights)
    unused = hue.new_zeros(())
    before_contrast = _change_colours(images, earlier, hue * ~from_contrast[:, 2], unused)
    mean = _gray(before_contrast).mean((1, 2), keepdim=True)
    inside = _shift_and_flip(torch.ones_like(images), shift, flip, padding)[:, 0]
    planes = _change_colours(_shift_and_flip(images, shift, flip, padding), weights, hue, mean)
    return [plane * inside for plane in planes]


class Augmenter:
    """Turns bytes into the network's input: normalised, channels-last, in the hardware's precision."""

    def __init__(
        self, hardware: Hardware, settings: Augment, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        self._hardware, self._settings, self._mean, self._std = hardware, settings, mean, std
        self.uses_masks = settings.paste > 0
        self._backgrounds = (
            hardware.upload(scenes.backgrounds()) if settings.rotate or settings.paste else None
        )
        self._views: Callable[..., Tensor] = lambda *given: self._augment(transform, *given)

    def compile(self) -> None:
        self._views = torch.compile(
            lambda *given: self._augment(transform_in_two_passes, *given), dynamic=False
        )

    def _augment(self, by: Callable[..., Planes], images: Tensor, window: Tensor, *draws: Tensor) -> Tensor:
        if self._backgrounds is not None:
            images = scenes.compose(images, window, self._backgrounds)
        elif self._settings.crop or self._settings.stretch:
            images = resized_crop(images, window)
        return self._network_input(by(images, *draws, round(images.shape[-1] * self._settings.shift)))

    def draw(self, random: np.random.Generator, count: int, size: int) -> Draws:
        return draw(random, count, size, self._settings)

    def plain(self, images: Tensor) -> Tensor:
        return self._network_input(images[:, :3].float().div_(255).unbind(1))

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return self.apply(images, *self.upload(draws))

    def upload(self, draws: Draws) -> list[Tensor]:
        """The draws on the device, as `apply` takes them."""
        hue = draws.factors[:, HUE].astype(np.float32)
        window = draws.window if draws.scene is None else draws.scene
        return list(map(self._hardware.upload, (window, blend_weights(draws), hue, draws.shift, draws.flip)))

    def apply(self, images: Tensor, *draws: Tensor) -> Tensor:
        if self._hardware.is_gpu:
            return self._views(images, *draws)
        chunk = max(1, _CPU_CHUNK_PIXELS // images.shape[-1] ** 2)
        parts = zip(*(tensor.split(chunk) for tensor in (images, *draws)), strict=True)
        return torch.cat([self._views(*part) for part in parts])

    def _network_input(self, planes: Planes) -> Tensor:
        normalised = [
            (plane - mean).div_(std).to(self._hardware.precision)
            for plane, mean, std in zip(planes, self._mean, self._std, strict=True)
        ]
        return torch.stack(normalised, 3).permute(0, 3, 1, 2)
