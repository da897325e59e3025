"""Features out: for a user's own code, and as a table."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image
from torch import nn

from objectplay.core.console import progress, say
from objectplay.core.errors import UserError
from objectplay.core.file_names import visible_files
from objectplay.core.image_files import UnreadableImage, fit, load_image, upright_rgb
from objectplay.core.locations import Location
from objectplay.training.backbones.architecture import Architecture
from objectplay.training.backbones.backbone import trained_network
from objectplay.training.data.images import Reader, shard_reader
from objectplay.training.data.index import holds_any_shards, own_rate
from objectplay.training.data.shards import Shards
from objectplay.training.evaluation.datasets.listing import is_image
from objectplay.training.evaluation.encoder import Encoder

ROWS_AT_ONCE = 8192


class Prepare:
    """From a PIL image to the encoder's input: its upright central square, resized and normalised."""

    def __init__(self, architecture: Architecture) -> None:
        self.size = architecture.image_size
        self.mean, self.std = (torch.tensor(v).view(3, 1, 1) for v in (architecture.mean, architecture.std))

    def __call__(self, image: Image.Image) -> torch.Tensor:
        pixels = torch.tensor(fit(upright_rgb(image), self.size)).permute(2, 0, 1)
        return (pixels / 255 - self.mean) / self.std


def load_encoder(run: str | os.PathLike[str]) -> tuple[nn.Module, Callable[[Image.Image], torch.Tensor]]:
    """A run's encoder, on the CPU and in eval mode, and the function that prepares an image for it."""
    folder = Path(run).expanduser()
    architecture = Architecture.read(folder / "run.json")
    with torch.random.fork_rng(devices=[]):  # the caller's seed stays as it is
        return trained_network(architecture, folder), Prepare(architecture)


def embed(source: Location, run: Path, out: Path, *, fps: int) -> None:
    """Write a row for each sample of the shards, or each image below the folder.

    Where the shards have several rates, `fps` picks one.
    """
    if isinstance(source, Path) and not source.is_dir():
        raise UserError(f"{source}: no such folder. Give shards, or a folder of images.")
    encoder, unreadable = Encoder(run), set[int]()
    if not isinstance(source, Path) or holds_any_shards(source):
        shards = Shards(source, own_rate(source, fps))
        samples = shards.samples("train", "test")
        fields, read, source = samples.fields(), shard_reader(samples, encoder.size), shards.folder
    else:
        names = visible_files(source)
        images = [name for name in names if is_image(source, name)]
        if ignored := len(names) - len(images):
            say(f"Left out, as they are not images: {ignored:,} files.")
        keys = [name.encode(errors="backslashreplace").decode() for name in images]
        fields, read = (
            pa.table({"key": pa.array(keys, pa.string())}),
            _file_reader(source, images, encoder.size, unreadable),
        )
    schema = fields.schema.append(pa.field("features", pa.list_(pa.float32(), encoder.width)))
    with (
        pq.ParquetWriter(out, schema) as writer,
        progress("embed", len(fields)) as advance,
    ):
        for start in range(0, len(fields), ROWS_AT_ONCE):
            numbers = np.arange(start, min(start + ROWS_AT_ONCE, len(fields)))
            features = encoder.features(read, numbers, show=False).cpu().numpy()
            column = pa.FixedSizeListArray.from_arrays(features.ravel(), encoder.width)
            rows = fields.take(numbers).append_column("features", column)
            writer.write_table(rows.filter(~np.isin(numbers, list(unreadable))))
            advance(len(numbers))
    if len(unreadable) == len(fields):
        raise UserError(f"{source} holds neither shards nor an image that can be read.")
    say(f"{len(fields) - len(unreadable):,} images of {source}, with {encoder.width} features each.")


def _file_reader(folder: Path, names: list[str], size: int, unreadable: set[int]) -> Reader:
    def read(number: int) -> np.ndarray:
        try:
            return load_image(folder / names[number], size)
        except UnreadableImage as error:
            say(f"Left out: {error}")
            unreadable.add(number)
            return np.zeros((size, size, 3), np.uint8)

    return read
