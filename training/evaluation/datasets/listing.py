"""Listing a transfer set's files: all below a folder, or those that a recipe draws, as IN-12's does."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import Field

from objectplay.core.errors import UserError
from objectplay.core.files import digest
from objectplay.core.settings import ONE_OR_MANY, Seed, Settings, parse_yaml, validated

# A file that is named so is taken for an image unopened. If it is none, it counts as unreadable.
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".avif", ".webp", ".gif", ".bmp", ".tga"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"),
)


def visible_files(folder: Path) -> list[str]:
    """Relative to the folder, and sorted. A folder that cannot be listed stands for the files in it."""
    found: list[str] = []
    unlisted: list[OSError] = []
    for parent, children, names in os.walk(folder, onerror=unlisted.append, followlinks=True):
        children[:] = [child for child in children if not child.startswith((".", "__MACOSX"))]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        found += [prefix + name for name in names if name[0] != "."]
    return sorted(found + [Path(error.filename).relative_to(folder).as_posix() for error in unlisted])


def named_as_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_image(root: Path, name: str) -> bool:
    if named_as_image(name):
        return True
    from objectplay.training.evaluation.datasets import image_files

    return image_files.decodes(root / name)


class Recipe(Settings):
    """Paths are relative to the recipe's file."""

    classes: dict[str, Annotated[list[str], ONE_OR_MANY]]
    train: int = Field(1600, ge=2)
    test: int = Field(100, ge=1)
    seed: Seed = 0

    @property
    def per_class(self) -> int:
        return self.train + self.test


def read_recipe(path: Path) -> tuple[Recipe, dict[str, list[str]]]:
    """The recipe, and all files of each class in the order of the draw."""
    recipe = validated(Recipe, parse_yaml(path, path), path)
    owners: dict[str, str] = {}
    files = {}
    for class_name, folders in recipe.classes.items():
        names = []
        for folder in dict.fromkeys(Path(folder).expanduser() for folder in folders):
            if not (path.parent / folder).is_dir():
                raise UserError(f"{path}: class {class_name}: {path.parent / folder} is not a folder.")
            names += [f"{folder}/{name}" for name in visible_files(path.parent / folder)]
        names = list(dict.fromkeys(names))
        if shared := next(
            (name for name in names if owners.setdefault(name, class_name) != class_name), None
        ):
            raise UserError(f"{path}: {shared} is in both {owners[shared]} and {class_name}.")
        if len(names) < recipe.per_class:
            raise too_few(path, recipe, class_name, f"{len(names):,} files")
        # By the file's own name, so that moving the folders does not change the draw.
        files[class_name] = sorted(names, key=lambda name: digest(recipe.seed, name.rpartition("/")[2]))
    return recipe, files


def too_few(path: Path, recipe: Recipe, class_name: str, has: str) -> UserError:
    return UserError(
        f"{path}: class {class_name} has {has}, and needs {recipe.train:,} + {recipe.test:,} images. "
        "Add a folder, or lower train and test."
    )
