"""The pairs that pretrain draws, as a torch Dataset."""

import io
import os
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
import torch
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from pydantic import Field
from torch.utils.data import Dataset

from objectplay.core.errors import UserError
from objectplay.core.locations import location
from objectplay.core.settings import ANY_CASE, Seed, Settings, validated
from objectplay.training.data.batches import PairSampler
from objectplay.training.data.index import own_rate
from objectplay.training.data.shards import Shards
from objectplay.training.data.subset import training_samples
from objectplay.training.settings import Pairs, Subset

Transform = Callable[[Image.Image], Any]


class Viewer:
    """Decodes and transforms. A build's JPEGs share one header, so Pillow need parse it only once."""

    def __init__(self, transform: Transform | None) -> None:
        self._transform = transform
        self._known: tuple[bytes, tuple[int, int]] = (b"no header yet", (0, 0))

    def __call__(self, jpeg: bytes) -> Any:
        header, size = self._known
        if jpeg.startswith(header):
            image = Image.frombytes("RGB", size, jpeg, "jpeg", "RGB", "")
        else:
            opened = JpegImageFile(file := io.BytesIO(jpeg))
            if opened.mode == "RGB":
                self._known = jpeg[: file.tell()], opened.size
            image = opened.convert("RGB")
        return self._transform(image) if self._transform else image


class Epoch:
    """A number in shared memory, so that a DataLoader's persistent workers see it change."""

    def __init__(self) -> None:
        self._value = torch.zeros((), dtype=torch.int64).share_memory_()

    def set(self, epoch: int) -> None:
        if epoch < 0:
            raise UserError(f"Epochs count from 0, not {epoch}.")
        self._value.fill_(epoch)

    def __int__(self) -> int:
        return int(self._value)


class Arguments(Settings):
    """Those that PairDataset and stream_pairs have besides the keys of `pairs`."""

    split: Annotated[Literal["train", "test"], ANY_CASE]
    seed: Seed
    shuffle: int = Field(default=0, ge=0)
    validation: bool = Field(default=False, alias="validate")


def checked_pairs(positive: str, fps: int, gap: float | str | None, mode: str, where: str) -> Pairs:
    return validated(
        Pairs, {"positive": positive, "fps": fps, "gap": "any" if gap is None else gap, "mode": mode}, where
    )


class PairDataset(Dataset[tuple[Any, Any, int]]):
    """Item i is pair i of the epoch, as `objectplay pairs` prints it: two views, and their class id.

    `shards` is one rate's folder, or their parent together with `fps`, as a path or a URL. `transform` gets
    each view as an RGB PIL image. The other arguments are the keys of params.yaml that have their names;
    `seed` is train.seed.
    """

    def __init__(
        self,
        shards: str | os.PathLike[str],
        split: str = "train",
        *,
        positive: str = "transform",
        gap: float | str | None = "any",
        mode: str = "range",
        transform: Transform | None = None,
        seed: int = 0,
        fps: int | None = None,
        subset: dict[str, Any] | None = None,
        validate: bool = False,
    ) -> None:
        path = location(shards).absolute()
        pairs = checked_pairs(positive, own_rate(path) if fps is None else fps, gap, mode, "PairDataset")
        given = validated(Arguments, {"split": split, "seed": seed, "validate": validate}, "PairDataset")
        opened, part, seed = Shards(path, pairs.fps), validated(Subset, subset or {}, "subset"), given.seed
        if given.split == "train":
            self._samples, _ = training_samples(opened, part, seed, validate=given.validation)
        elif not len(samples := opened.samples("test")):
            raise UserError(f"{opened.folder} has no test objects.")
        else:
            self._samples = samples
        self.classes: list[str] = opened.index["classes"]
        self._view = Viewer(transform)
        self._sampler, self._class_ids = PairSampler(self._samples, pairs, seed), self._samples["class_id"]
        self._epoch, self._drawn = Epoch(), (-1, np.empty(0))

    def set_epoch(self, epoch: int) -> None:
        """Draw the pairs of this epoch, from 0. Call it before each pass, on every rank."""
        self._epoch.set(epoch)

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[Any, Any, int]:
        anchor, positive = self._pairs()[index]
        first, second = (self._view(self._samples.jpeg(number)) for number in (anchor, positive))
        return first, second, int(self._class_ids[anchor])

    def fields(self, index: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """The rows of samples.parquet for this pair's two samples."""
        anchor, positive = self._pairs()[index]
        return self._samples.row(anchor), self._samples.row(positive)

    def _pairs(self) -> np.ndarray:
        if self._drawn[0] != (epoch := int(self._epoch)):
            self._drawn = epoch, np.column_stack(self._sampler.draw(epoch))
        return self._drawn[1]
