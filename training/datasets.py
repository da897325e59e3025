"""Transfer data sets: recognising each layout, and listing its images with their classes and splits."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from common.errors import UserError
from common.files import digest
from common.settings import ONE_OR_MANY, Seed, Settings, checked, parse_yaml
from training import cifar

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm")
CORE50_CLASSES = (
    "plug adapter",
    "mobile phone",
    "scissors",
    "light bulb",
    "can",
    "glasses",
    "ball",
    "marker",
    "cup",
    "remote control",
)
ALOI_TEST_SHARE = 12 / 72
VALIDATION_SHARE = 12 / 60  # of the training images, where the data set names none

_CORE50 = re.compile(r"C_\d\d_([0-4]\d|50)_\d+\.png")
_ALOI = re.compile(r"(\d+)_r\d+\.png")


class Entry(NamedTuple):
    name: str  # the file, relative to the data set's root
    class_name: str
    split: str  # train, validation or test


@dataclass
class Dataset:
    kind: str
    root: Path
    entries: list[Entry]
    pixels: np.ndarray | None = field(default=None, repr=False)  # where the images are not files


class Recipe(Settings):
    """A data set drawn from folders, as IN-12 is. Paths are relative to the recipe's file."""

    classes: dict[str, Annotated[list[str], ONE_OR_MANY]]
    train: int = Field(1600, ge=2)
    test: int = Field(100, ge=1)
    seed: Seed = 0


def open_dataset(path: Path, seed: int) -> Dataset:
    dataset = _recognise(path, seed)
    entries = dataset.entries
    if not any(entry.split == "validation" for entry in entries):
        _hold_out(entries, "validation", seed, VALIDATION_SHARE)
    for split in ("train", "validation", "test"):
        if not any(entry.split == split for entry in entries):
            raise UserError(f"{path} was read as {dataset.kind}, but has too few images: none for {split}.")
    trained = {entry.class_name for entry in entries if entry.split != "test"}
    if unknown := sorted({entry.class_name for entry in entries} - trained):
        raise UserError(f"{path}: these classes have test images but none to train on: {', '.join(unknown)}")
    return dataset


def stamp(path: Path) -> str:
    """A digest of the names, sizes and dates of a data set's files."""
    _refuse_missing(path)
    names = _files(path) if path.is_dir() else [path.name, *(entry.name for entry in _draw(path))]
    root = str(path if path.is_dir() else path.parent)
    statuses = (os.stat(os.path.join(root, name)) for name in names)  # noqa: PTH116, PTH118 (thrice as fast)
    return digest(names, [(status.st_size, status.st_mtime_ns) for status in statuses])


def _refuse_missing(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path}: no such data set. Correct the path, or take it out of transfer.datasets.")
    if path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"{path} is a file. Unpack it, and give the folder.")


def _recognise(path: Path, seed: int) -> Dataset:
    _refuse_missing(path)
    if path.is_file():
        return Dataset("a recipe", path.parent, list(_draw(path)))
    inside = [child for child in path.iterdir() if child.is_dir() and not child.name.startswith((".", "__"))]
    for meta in cifar.LAYOUTS:
        if (path / meta).is_file():
            pixels, classes, splits = cifar.read(path, meta)
            return Dataset(
                "CIFAR", path, list(map(Entry, map(str, range(len(pixels))), classes, splits)), pixels
            )
    if (path / "train").is_dir() and (path / "test").is_dir():
        parts = (name.split("/") for name in _files(path, IMAGE_SUFFIXES))
        entries = [Entry("/".join(p), p[1], p[0]) for p in parts if len(p) > 2 and p[0] in ("train", "test")]
        return Dataset("an image folder", path, entries)
    if len(inside) == 1 and not any(path.glob("*.png")):  # the folder that it was unpacked in
        return _recognise(inside[0], seed)

    names = _files(path, IMAGE_SUFFIXES)
    if found := _numbered(path, names, _CORE50):
        by_remainder = ["test", "train", "train", "train", "validation"]
        entries = [Entry(name, CORE50_CLASSES[(n - 1) // 5], by_remainder[n % 5]) for name, n in found]
        return Dataset("CORe50", path, entries)
    if found := _numbered(path, names, _ALOI):
        entries = [Entry(name, str(number), "train") for name, number in found]
        _hold_out(entries, "test", seed, ALOI_TEST_SHARE)
        return Dataset("ALOI", path, entries)
    raise UserError(
        f"{path} is not CIFAR, CORe50 or ALOI, and has no train/<class>/ and test/<class>/ folders."
    )


def _numbered(path: Path, names: list[str], pattern: re.Pattern[str]) -> list[tuple[str, int]]:
    """The files that are named by the pattern, each with the object's number that its name holds."""
    matches = {name: match for name in names if (match := pattern.fullmatch(name.rpartition("/")[2]))}
    if len({match[0] for match in matches.values()}) < len(matches):
        raise UserError(f"{path} holds the same images twice, perhaps in two sizes. Give the folder of one.")
    return [(name, int(match[1])) for name, match in matches.items()]


def _hold_out(entries: list[Entry], split: str, seed: int, share: float) -> None:
    """Move a random share of each class's training images to `split`."""
    by_class = defaultdict(list)
    for place, entry in enumerate(entries):
        if entry.split == "train":
            by_class[entry.class_name].append(place)
    random = np.random.default_rng([seed, split == "test"])
    for places in by_class.values():
        count = min(max(1, round(len(places) * share)), len(places) - 1)
        for place in random.permutation(places)[:count]:
            entries[place] = entries[place]._replace(split=split)


def _draw(path: Path) -> Iterator[Entry]:
    recipe = checked(Recipe, parse_yaml(path, path), path)
    owners: dict[str, str] = {}
    for class_name, folders in recipe.classes.items():
        names = []
        for folder in dict.fromkeys(Path(folder).expanduser() for folder in folders):
            if not (path.parent / folder).is_dir():
                raise UserError(f"{path}: class {class_name}: {path.parent / folder} is not a folder.")
            names += [f"{folder}/{name}" for name in _files(path.parent / folder, IMAGE_SUFFIXES)]
        names = list(dict.fromkeys(names))
        if shared := next(
            (name for name in names if owners.setdefault(name, class_name) != class_name), None
        ):
            raise UserError(f"{path}: {shared} is in both {owners[shared]} and {class_name}.")
        if len(names) < recipe.train + recipe.test:
            raise UserError(
                f"{path}: class {class_name} has {len(names):,} images, and needs {recipe.train:,} + "
                f"{recipe.test:,}. Add a folder, or lower train and test."
            )
        # By the file's own name, so that moving the folders does not change the draw.
        names.sort(key=lambda name: digest(recipe.seed, name.rpartition("/")[2]))
        for place, name in enumerate(names[: recipe.train + recipe.test]):
            yield Entry(name, class_name, "test" if place < recipe.test else "train")


def _files(folder: Path, suffixes: tuple[str, ...] = ("",)) -> list[str]:
    """The visible files below a folder, relative to it and sorted."""
    found = []
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = [child for child in children if not child.startswith((".", "__MACOSX"))]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        found += [prefix + name for name in names if name[0] != "." and name.lower().endswith(suffixes)]
    return sorted(found)
