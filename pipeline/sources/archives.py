"""Exports that are still in their zip."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from objectplay.core.errors import UserError
from objectplay.core.locations import Location


def is_zip(path: Location) -> bool:
    return path.suffix.lower() == ".zip"


@contextmanager
def members(path: Location) -> Iterator[list[zipfile.Path]]:
    """Its files at any depth, without those that macOS adds."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            files = (zipfile.Path(archive, name) for name in sorted(archive.namelist()))
            yield [member for member in files if member.is_file() and not member.name.startswith(".")]
    except (zipfile.BadZipFile, zlib.error, RuntimeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} cannot be unpacked ({error}). Export it again.") from None
