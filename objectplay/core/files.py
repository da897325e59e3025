"""Writing files whole or not at all, and digests."""

import csv
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash
from platformdirs import user_cache_path

from objectplay.core.errors import UserError
from objectplay.core.locations import Location

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def flush(path: Path) -> None:
    """Wait until the file is on the disk, so that a rename cannot overtake its contents."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def link_or_copy(source: Path | str, target: Path | str) -> None:
    try:
        os.link(source, target)
    except OSError:  # another disk, or one without hard links
        with atomic(Path(target)) as partial:
            shutil.copyfile(source, partial)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Location) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Build or fetch it again.") from None


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in which no spreadsheet takes a text cell for a formula."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
        return f"'{cell}" if risky else cell

    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(map(inert, row) for row in [header, *rows])


def as_typed(cell: str) -> str:
    """A text cell without the mark that `write_csv` puts before a formula."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def digest(*values: Any) -> str:
    """A stable digest of JSON values. Also serves as a seeded sort key."""
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True).encode())


def fingerprint(path: Location) -> str:
    """A digest of a file's contents that costs little more than reading it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def md5(path: Path) -> str:
    """As DVC knows a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def user_cache() -> Path:
    """What all of a user's commands and workspaces share. It is safe to delete."""
    return Path(os.environ.get("OBJECTPLAY_CACHE") or user_cache_path("objectplay"))
