"""Knowing a transfer set by its content. This needs neither torch nor Pillow."""

import os
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from objectplay.core.console import progress
from objectplay.core.errors import UserError
from objectplay.core.files import digest, fingerprint, write_text
from objectplay.core.locations import FILE_CLOCK_TICK_SECONDS
from objectplay.training.evaluation.datasets.folders import named_as_image, visible_files
from objectplay.training.evaluation.datasets.recipe import read_recipe


def content_digest(path: Path, cache: Path | None = None) -> str:
    """A digest of a set's relative names and contents. With `cache`, an unchanged set is not read."""
    refuse_missing(path)
    root, recipe, names = (path, "", visible_files(path)) if path.is_dir() else _of_recipe(path)
    if cache is None:
        return digest(recipe, names, _contents(root, names))
    note = cache / digest(str(path.resolve()))
    prefix = f"{root}/"
    state = digest(recipe, names, [_signature(name if name[0] == "/" else prefix + name) for name in names])
    with FileLock(f"{note}.lock"):  # of several callers, one reads the set and the rest use its answer
        with suppress(FileNotFoundError, ValueError):
            noted_state, noted_digest = note.read_text().split()
            if noted_state == state:
                return noted_digest
        time.sleep(FILE_CLOCK_TICK_SECONDS)  # so that a write after the reading cannot keep its file's times
        found = digest(recipe, names, _contents(root, names))
        write_text(note, f"{state} {found}\n")
    return found


def refuse_missing(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path}: no such data set. Correct the path, or take it out of transfer.datasets.")
    if path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"{path} is a file. Unpack it, and give the folder.")


def _of_recipe(path: Path) -> tuple[Path, str, list[str]]:
    """Its folder, its settings and the files that it may draw: only Pillow can tell about an odd name."""
    recipe, files = read_recipe(path)
    names = []
    for of_class in files.values():
        names += [name for name in of_class if named_as_image(name)][: recipe.per_class]
        names += [name for name in of_class if not named_as_image(name)]
    return path.parent, recipe.model_dump_json(), names


def _signature(path: str) -> str:
    """As `core.files.signature`, but without a Path for each file, which takes thrice as long."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _contents(root: Path, names: list[str]) -> list[str]:
    """Each file's fingerprint. One that cannot be read has none, and is counted when the set is scored."""
    found = [""] * len(names)
    with progress("reading the data set", len(names)) as advance:
        for place, name in enumerate(names):
            with suppress(PermissionError):
                if (path := root / name).is_file():
                    found[place] = fingerprint(path)
            advance()
    return found
