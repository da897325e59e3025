"""A location is a path on this machine or a URL. These are the things done to both that `Path` lacks."""

import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from urllib.parse import unquote

from objectplay.core.errors import UserError
from objectplay.core.stores import Store
from objectplay.core.url import CHUNK_BYTES, Url

Location = Path | Url
AnyLocation = TypeVar("AnyLocation", Path, Url, Location)

TRANSFERS_AT_ONCE = 8
FILE_CLOCK_TICK_SECONDS = 0.02  # two writes within it may give a file the same times
_URL = re.compile(
    r"(?P<host>(\w+::)*[A-Za-z][\w+.-]*://(\[.*?\]|(?!::)[^/])*)(?P<path>.*?)(?P<outer>::.+)?", re.S
)
# A password, a token in place of a user's name, or a signed query.
_CREDENTIAL = re.compile(r"://[^/]*:(?![\d:a-f]*\]|\d+/)[^@]*@|https?://[^/]*@|\?.*=", re.S)


def location(typed: Any) -> Location:
    """A path or a URL, as a user gives it."""
    if isinstance(typed, Url):
        return typed
    text = os.fspath(typed).removeprefix("file://")
    if not (parts := _URL.fullmatch(text)):
        return Path(text).expanduser()
    if _CREDENTIAL.search(text):  # it would be copied into dvc.lock, and into every message
        raise UserError(
            f"The {text.partition(':')[0]}:// URL holds a password, a token or a query. Leave that out, and "
            "give the credentials in the environment, the store's own files or fsspec's configuration."
        )
    store, path = Store(parts["host"], parts["outer"] or ""), re.sub("/+", "/", parts["path"]).rstrip("/")
    return Url(store, unquote(path) if store.is_http else path)


def listed(folder: Location) -> Location:
    """For asking about many of its files."""
    return folder.listed() if isinstance(folder, Url) else folder


def entries(folder: Location) -> "list[os.DirEntry[str]] | list[Url]":
    """Each has a `name` and `is_dir`."""
    return list(folder.iterdir()) if isinstance(folder, Url) else list(os.scandir(folder))


def relative(path: Location, folder: Location) -> Path:
    return Path(path.as_posix()).relative_to(folder.as_posix())


def signature(path: Location | str) -> list[Any]:
    """Changes whenever the file is written or replaced, even if its date is put back."""
    if isinstance(path, Url):
        return path.signature()
    status = os.stat(path)  # noqa: PTH116 (a Path for each file of a data set takes thrice as long)
    if 0 <= time.time() - status.st_ctime < FILE_CLOCK_TICK_SECONDS:
        time.sleep(FILE_CLOCK_TICK_SECONDS)  # so that a write from now on changes its times
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def in_workspace(path: AnyLocation) -> AnyLocation:
    """`dvc exp run --queue` and `--temp` work in a copy of the workspace, without what git ignores.

    In such a copy, this gives the path as the workspace itself sees it.
    """
    if isinstance(path, Url):
        return path
    workspace = Path(os.environ.get("DVC_ROOT", "")).resolve()
    return workspace / path if Path.cwd().is_relative_to((workspace / ".dvc/tmp/exps").resolve()) else path


def chunks(path: Location) -> Iterator[bytes]:
    try:
        if isinstance(path, Url):
            yield from path.chunks()
        else:
            with path.open("rb") as file:
                yield from iter(lambda: file.read(CHUNK_BYTES), b"")
    except FileNotFoundError:
        raise UserError(f"{path} is missing.") from None


@contextmanager
def fetched(source: Location, wanted: Callable[[str], bool]) -> Iterator[Path]:
    """The file or folder on this disk, with the `wanted` names of a folder. Errors still name the URL."""
    if isinstance(source, Path):
        yield source
        return
    with TemporaryDirectory(prefix="objectplay-") as scratch:
        copy = Path(scratch, source.name)
        try:
            if source.is_dir():
                copy.mkdir(exist_ok=True)
                files = [file for file in source.iterdir() if wanted(file.name)]
                with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as pool:
                    list(pool.map(lambda file: file.download(copy / file.name), files))
            else:
                source.download(copy)
        except FileNotFoundError as error:
            raise UserError(f"{error.filename} is missing.") from None
        try:
            yield copy
        except UserError as error:
            raise type(error)(str(error).replace(str(copy), str(source))) from None
