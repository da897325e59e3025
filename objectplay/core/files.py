"""Reading and writing text, JSON and CSV files, and digests."""

import csv
import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import xxhash

from objectplay.core.atomic import atomic
from objectplay.core.errors import UserError
from objectplay.core.locations import Location, chunks

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, [header, *rows])


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV in which no spreadsheet takes a text cell for a formula."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
        return f"'{cell}" if risky else cell

    csv.writer(file, lineterminator="\n").writerows(map(inert, row) for row in rows)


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


def sha256(path: Location) -> str:
    checksum = hashlib.sha256()
    for chunk in chunks(path):
        checksum.update(chunk)
    return checksum.hexdigest()


def md5(path: Path) -> str:
    """As DVC knows a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()
