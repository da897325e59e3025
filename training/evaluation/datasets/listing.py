"""Listing a transfer set's files: all below a folder, or those that a recipe draws, as IN-12's does."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from objectplay.core.errors import UserError
from objectplay.core.file_names import named_as_image, visible_files
from objectplay.core.files import digest
from objectplay.core.settings import ONE_OR_MANY, Seed, Settings, parse_yaml, validated


def is_image(root: Path, name: str) -> bool:
    if named_as_image(name):
        return True
    from objectplay.core import image_files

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
