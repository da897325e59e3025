"""Knowing a transfer set by its content. This needs neither torch nor Pillow."""

from contextlib import suppress
from pathlib import Path

from objectplay.core.cache import unless_unchanged
from objectplay.core.console import progress
from objectplay.core.errors import UserError
from objectplay.core.file_names import named_as_image, visible_files
from objectplay.core.files import digest, fingerprint
from objectplay.core.locations import signature
from objectplay.core.parallel import Pool, stop_if_cancelled
from objectplay.training.evaluation.datasets.listing import read_recipe


def content_digest(path: Path) -> str:
    """A digest of a set's relative names and contents. An unchanged set is not read again."""
    refuse_missing(path)
    root, recipe, names = (path, "", visible_files(path)) if path.is_dir() else _of_recipe(path)
    prefix, signatures = f"{root}/", []
    for name in names:
        with suppress(OSError):
            signatures.append(signature(name if name[0] == "/" else prefix + name))

    def read() -> str:
        return digest(recipe, names, _contents(root, names))

    state = {"all": digest(recipe, names, signatures)}
    return unless_unchanged(["data set", str(path.resolve())], read, {"all": ()}, state, Pool(1))["all"]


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


def _contents(root: Path, names: list[str]) -> list[str]:
    """Each file's fingerprint. One that cannot be read has none, and is counted when the set is scored."""
    found = [""] * len(names)
    with progress("reading the data set", len(names)) as advance:
        for place, name in enumerate(names):
            with suppress(PermissionError):
                if (path := root / name).is_file():
                    found[place] = fingerprint(path)
            advance()
            stop_if_cancelled()
    return found
