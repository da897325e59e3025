"""Transfer data sets: recognising each layout, and listing its images with their classes and splits."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.file_names import visible_files
from objectplay.training.evaluation.datasets import cifar
from objectplay.training.evaluation.datasets.content import refuse_missing
from objectplay.training.evaluation.datasets.listing import is_image, read_recipe, too_few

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
    ignored: list[Path] = field(default_factory=list)  # not images, or not where a class's images are
    pixels: np.ndarray | None = field(default=None, repr=False)  # where the images are not files


def open_dataset(path: Path, seed: int) -> Dataset:
    dataset = _recognise(path, seed)
    entries = dataset.entries
    if dataset.ignored:
        say(_about_ignored(dataset.ignored))
    if not any(entry.split == "validation" for entry in entries):
        _hold_out(entries, "validation", seed, VALIDATION_SHARE)
    for split in ("train", "validation", "test"):
        if not any(entry.split == split for entry in entries):
            raise UserError(f"{path} was read as {dataset.kind}, but has too few images: none for {split}.")
    trained = {entry.class_name for entry in entries if entry.split != "test"}
    if unknown := sorted({entry.class_name for entry in entries} - trained):
        raise UserError(f"{path}: these classes have test images but none to train on: {', '.join(unknown)}")
    return dataset


def _about_ignored(files: list[Path]) -> str:
    by_suffix = defaultdict(list)
    for file in files:
        by_suffix[file.suffix.lower() or "without a suffix"].append(file)
    commonest = sorted(by_suffix.items(), key=lambda item: -len(item[1]))[:10]
    lines = (f"  {len(alike):,} {suffix}, such as {alike[0]}" for suffix, alike in commonest)
    return "\n".join([f"Files left out, as they are not images of a class: {len(files):,}", *lines])


def _recognise(path: Path, seed: int) -> Dataset:
    refuse_missing(path)
    if path.is_file():
        return _draw(path)
    for meta in cifar.LAYOUTS:
        if (path / meta).is_file():
            pixels, classes, splits = cifar.read(path, meta)
            entries = list(map(Entry, map(str, range(len(pixels))), classes, splits))
            return Dataset("CIFAR", path, entries, pixels=pixels)
    visible = [child for child in sorted(path.iterdir()) if not child.name.startswith((".", "__"))]
    inside = [child for child in visible if child.is_dir()]
    if len(inside) == 1 and not any(
        _CORE50.match(child.name) or _ALOI.match(child.name) for child in visible
    ):
        dataset = _recognise(inside[0], seed)  # the folder that it was unpacked in
        dataset.ignored += [child for child in visible if child not in inside]
        return dataset
    names = visible_files(path)
    kind, entries = _layout(path, names, seed)
    used = {entry.name for entry in entries}
    return Dataset(kind, path, entries, [path / name for name in names if name not in used])


def _layout(path: Path, names: list[str], seed: int) -> tuple[str, list[Entry]]:
    if (path / "train").is_dir() and (path / "test").is_dir():
        parts = (name.split("/") for name in names)
        entries = [Entry("/".join(p), p[1], p[0]) for p in parts if len(p) > 2 and p[0] in ("train", "test")]
        return "an image folder", [entry for entry in entries if is_image(path, entry.name)]
    if found := _numbered(path, names, _CORE50):
        by_remainder = ["test", "train", "train", "train", "validation"]
        return "CORe50", [Entry(name, CORE50_CLASSES[(n - 1) // 5], by_remainder[n % 5]) for name, n in found]
    if found := _numbered(path, names, _ALOI):
        entries = [Entry(name, str(number), "train") for name, number in found]
        _hold_out(entries, "test", seed, ALOI_TEST_SHARE)
        return "ALOI", entries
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


def _draw(path: Path) -> Dataset:
    recipe, files = read_recipe(path)
    dataset = Dataset("a recipe", path.parent, [])
    for class_name, names in files.items():
        others = {name for name in names if not is_image(path.parent, name)}
        images = [name for name in names if name not in others]
        if len(images) < recipe.per_class:
            has = f"{len(images):,} images and {len(others):,} other files, such as {min(others)}"
            raise too_few(path, recipe, class_name, has)
        dataset.ignored += [path.parent / name for name in sorted(others)]
        for place, name in enumerate(images[: recipe.per_class]):
            dataset.entries.append(Entry(name, class_name, "test" if place < recipe.test else "train"))
    return dataset
