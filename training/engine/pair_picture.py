"""A picture of a run's first positive pairs, before and after augmentation."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw

from objectplay.training.data import augment
from objectplay.training.data.batches import Batches
from objectplay.training.data.images import shard_reader
from objectplay.training.hardware import Hardware
from objectplay.training.settings import Augment

PAIRS, TILE, MARGIN, LABEL = 10, 96, 4, 70
ROWS = ("anchor", "positive", "anchor,\naugmented", "positive,\naugmented")


def draw_pairs(batches: Batches, settings: Augment, size: int, seed: int, out: Path) -> None:
    read = shard_reader(batches.samples, size, masks=settings.paste > 0)
    numbers = np.stack(batches.sampler.draw(0))[:, :PAIRS]
    plain = np.stack([read(number) for number in numbers.ravel()])
    unnormalised = augment.Augmenter(
        Hardware(torch.device("cpu"), torch.float32), settings, (0, 0, 0), (1 / 255,) * 3
    )
    draws = unnormalised.draw(np.random.default_rng(seed), len(plain), size)
    views = unnormalised(torch.from_numpy(plain).permute(0, 3, 1, 2).contiguous(), draws)
    images = np.concatenate([plain[..., :3], views.round().byte().permute(0, 2, 3, 1).numpy()])

    columns, pitch = numbers.shape[1], TILE + MARGIN
    picture = Image.new("RGB", (LABEL + columns * pitch, len(ROWS) * pitch + MARGIN), "white")
    for place, pixels in enumerate(images):
        row, column = divmod(place, columns)
        tile = Image.fromarray(pixels).resize((TILE, TILE), Image.Resampling.BOX)
        picture.paste(tile, (LABEL + column * pitch, MARGIN + row * pitch))
    for row, label in enumerate(ROWS):
        ImageDraw.Draw(picture).text(
            (MARGIN, row * pitch + TILE // 2), label, "black", anchor="lm", font_size=11
        )
    picture.save(out)
