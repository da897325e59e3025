"""A file or folder in a bucket or another store, with the methods of `Path` that we use."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from urllib.parse import quote
from uuid import uuid4

from xxhash import xxh3_128_hexdigest

from objectplay.core import web_listing
from objectplay.core.errors import UserError
from objectplay.core.stores import Refused, Retries, Store

Result = TypeVar("Result")
Entry = dict[str, Any]  # what fsspec says of a file or folder

CHUNK_BYTES = SIGNATURE_BYTES = 1 << 20
_FOLDER: Entry = {"type": "directory"}
# What stores call a file's checksum, and its date.
_CHECKSUMS = ("ETag", "etag", "CRC", "blob_id")
_DATES = ("LastModified", "Last-Modified", "mtime", "modify", "created")


@dataclass
class _Listing:
    """The entries of the folders below `root`, each asked for once."""

    root: str
    folders: dict[str, dict[str, Entry]] = field(default_factory=dict)


@dataclass(frozen=True, order=True)
class Url:
    """It holds only text, and no credential, so it may be shown, stored and sent to a worker."""

    store: Store
    path: str = ""  # empty, or from a first slash
    _listing: _Listing | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return self.store.host + self._quoted + self.store.outer

    def __reduce__(self) -> tuple[type, tuple[Store, str]]:
        return Url, (self.store, self.path)

    def __truediv__(self, name: str | PurePosixPath | Path) -> "Url":
        return self if str(name) == "." else Url(self.store, f"{self.path}/{name}", self._listing)

    @property
    def _quoted(self) -> str:
        return quote(self.path) if self.store.is_http else self.path

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.path).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix

    @property
    def parent(self) -> "Url":
        return Url(self.store, self.path.rpartition("/")[0], self._listing)

    @property
    def parents(self) -> list["Url"]:
        return [self.parent, *self.parent.parents] if self.path else []

    def with_name(self, name: str) -> "Url":
        return self.parent / name

    def as_posix(self) -> str:
        return self.path or "/"

    def absolute(self) -> "Url":
        return self

    resolve = absolute

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, str]]:
        with self.store.opened() as (filesystem, root):
            yield filesystem, root + self._quoted or "/"

    def _request(self, action: Callable[[Any, str], Result]) -> Result:
        """`action` gets the file system and this path within it."""
        retries = Retries(self)
        while True:
            try:
                with self._opened() as (filesystem, path):
                    return action(filesystem, path)
            except Exception as error:  # each store's library has its own
                retries.after(error)

    def listed(self) -> "Url":
        """This folder as it is now. Questions about what lies below it cost no request for each file."""
        listing = _Listing(self.path)

        def list_bucket(filesystem: Any, path: str) -> None:
            # A bucket lists all its folders at once. Other stores' `find` passes over those that fail.
            found = (
                filesystem.find(path, detail=True) if filesystem.async_impl and not self.store.is_http else {}
            )
            filesystem.invalidate_cache()
            for name, entry in found.items():
                *folders, last = name.removeprefix(path).split("/")[1:] or [""]
                parent = self.path
                for folder in folders:
                    listing.folders.setdefault(parent, {})[folder] = _FOLDER
                    parent += f"/{folder}"
                if last:  # else it only marks a folder
                    listing.folders.setdefault(parent, {})[last] = entry

        with suppress(FileNotFoundError):
            self._request(list_bucket)
        return replace(self, _listing=listing)

    def _entries(self) -> dict[str, Entry]:
        def ask(filesystem: Any, path: str) -> dict[str, Entry]:
            if self.store.is_http:
                return web_listing.entries(filesystem, path)
            found = filesystem.ls(path, detail=True)
            filesystem.invalidate_cache()
            below = {(e["name"].strip("/") + "/").removeprefix(path.strip("/") + "/")[:-1]: e for e in found}
            return {name: entry for name, entry in below.items() if name and "/" not in name}

        known = self._listing.folders if self._listing else {}
        if self.path not in known:
            try:
                known[self.path] = self._request(ask)
            except FileNotFoundError:
                known[self.path] = {}
        return known[self.path]

    def _entry(self) -> Entry:
        """Empty where there is nothing."""
        if self._listing and self.path == self._listing.root:
            return _FOLDER if self._entries() else {}
        if self._listing and self.path.startswith(f"{self._listing.root}/"):
            return self.parent._entries().get(self.name, {}) if self.parent.is_dir() else {}
        try:
            entry = self._info()
        except FileNotFoundError:
            return {}
        is_index = entry.get("mimetype") == "text/html" and self.suffix != ".html"
        return _FOLDER if self.store.is_http and is_index else entry

    def _info(self) -> Entry:
        return self._request(lambda filesystem, path: filesystem.info(path))

    def exists(self) -> bool:
        return bool(self._entry())

    def is_dir(self) -> bool:
        return self._entry().get("type") == "directory"

    def is_file(self) -> bool:
        return self._entry().get("type", "directory") != "directory"

    def is_symlink(self) -> bool:
        return False

    def iterdir(self) -> Iterator["Url"]:
        return (self / name for name in sorted(self._entries()) if name not in (".", ".."))

    def glob(self, pattern: str) -> list["Url"]:
        first, _, rest = pattern.partition("/")
        found = [child for child in self.iterdir() if fnmatchcase(child.name, first)]
        return [below for child in found for below in child.glob(rest)] if rest else found

    def size(self) -> int:
        return self._entry()["size"]

    def signature(self) -> list[Any]:
        """Its size, and whatever else the store has that changes when the file is written."""
        entry = self._entry()
        if entry.get("size") is None:  # it is missing, or a web server's listing has only names
            entry = self._info()
        version = {key: str(entry[key]) for key in (*_CHECKSUMS, *_DATES) if entry.get(key)}
        if not version:
            return [uuid4().hex]  # a store that does not tell may have changed
        # Two files may have one size and date, from which a web server also makes its ETag.
        if self.store.is_http or not version.keys() & _CHECKSUMS:
            version["start"] = xxh3_128_hexdigest(self._read_start())
        return [entry["size"], version]

    def _read_start(self) -> bytes:
        start = b""
        for chunk in self.chunks():
            if len(start := start + chunk) >= SIGNATURE_BYTES:
                break
        return start[:SIGNATURE_BYTES]

    def read_bytes(self) -> bytes:
        return self._request(lambda filesystem, path: filesystem.cat_file(path))

    def write_bytes(self, content: bytes) -> None:
        self.parent.mkdir()
        self._request(lambda filesystem, path: filesystem.pipe_file(path, content))

    def read_text(self, encoding: str) -> str:
        return io.TextIOWrapper(self.open("rb"), encoding).read()

    def open(self, mode: str) -> io.BytesIO:
        assert mode == "rb"
        return io.BytesIO(self.read_bytes())

    def chunks(self) -> Iterator[bytes]:
        """From start to end. After a dropped connection it goes on with the next byte."""
        retries, given = Retries(self), 0
        while True:
            try:
                # Of a web server, one request for the whole file, which one without ranges can answer too.
                options = {"block_size": 0} if self.store.is_http else {}
                with self._opened() as (filesystem, path), filesystem.open(path, "rb", **options) as file:
                    position = 0 if self.store.is_http else file.seek(given)
                    while chunk := file.read(CHUNK_BYTES):
                        position += len(chunk)
                        if position > given:
                            yield chunk[given - position :]
                            retries, given = Retries(self), position
                return
            except Exception as error:
                retries.after(error)

    def download(self, target: Path) -> None:
        self._request(lambda filesystem, path: filesystem.get_file(path, str(target)))

    def upload(self, source: Path) -> None:
        self.parent.mkdir()
        self._request(lambda filesystem, path: filesystem.put_file(str(source), path))

    def replace(self, target: "Url") -> None:
        """Move it, within its store."""
        target.parent.mkdir()
        with self._opened() as (_, source):
            target._request(lambda filesystem, path: filesystem.cp_file(source, path))
        self.unlink()

    def refuse_if_unwritable(self) -> None:
        if self.store.is_http:
            raise UserError(f"{self.parent} can only be read. Write to a folder or a bucket.")
        with suppress(Refused):  # a key may open only a part of the bucket
            # Some servers would make a bucket for a misspelt name.
            if self._request(lambda filesystem, _: filesystem.async_impl) and not Url(self.store).exists():
                raise UserError(f"{self.parent}: no such bucket. Make it, or correct the URL.")
        (self / "trial").write_bytes(b"")
        (self / "trial").unlink()

    def mkdir(self) -> None:
        """With its parents. A bucket has no folders."""
        self._request(lambda filesystem, path: filesystem.async_impl or filesystem.makedirs(path, True))

    def rmdir(self) -> None:
        with self._opened() as (filesystem, path):
            if not filesystem.async_impl:
                filesystem.rmdir(path)

    def unlink(self, missing_ok: bool = True) -> None:
        with suppress(FileNotFoundError):
            self._request(lambda filesystem, path: filesystem.rm_file(path))
