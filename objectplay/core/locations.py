"""A location is a path on this machine or a URL. These are the things done to both that `Path` lacks."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from objectplay.core.errors import UserError
from objectplay.core.stores import Store
from objectplay.core.url import CHUNK_BYTES, Url

Location = Path | Url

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


def walk(root: Location) -> Iterator[tuple[Path, list[str]]]:
    """Each folder's path within `root`, and the names of its files."""
    if isinstance(root, Path):
        for folder, _, names in os.walk(root, followlinks=True):
            yield Path(folder).relative_to(root), names
        return
    yield Path(), [child.name for child in root.iterdir() if child.is_file()]
    for child in filter(Url.is_dir, root.iterdir()):
        yield from ((child.name / below, names) for below, names in walk(child))


def signature(path: Location) -> list[Any]:
    """Changes whenever the file is written or replaced, even if its date is put back."""
    if isinstance(path, Url):
        size, *version = path.signature()
        return [size, *(version or [uuid.uuid4().hex])]  # a store that does not tell may have changed
    status = path.stat()
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def read_start(path: Location, count: int) -> bytes:
    if isinstance(path, Url):
        return path.read_start(count)
    with path.open("rb") as file:
        return file.read(count)


def chunks(path: Location) -> Iterator[bytes]:
    try:
        if isinstance(path, Url):
            yield from path.chunks()
        else:
            with path.open("rb") as file:
                yield from iter(lambda: file.read(CHUNK_BYTES), b"")
    except FileNotFoundError:
        raise UserError(f"{path} is missing.") from None


def move(source: Location, target: Location) -> None:
    """Within this machine, or within one store."""
    if isinstance(source, Url) and isinstance(target, Url):
        source.replace(target)
    else:
        Path(str(target)).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(str(source), str(target))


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
