"""Requests to whatever fsspec opens: retries where they help, and errors that name the URL."""

import errno
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from objectplay.core.errors import Fatal

PAUSES_SECONDS = (0.5, 1, 2, 4)
PATIENCE_SECONDS = 8  # from the first failure, as some stores' libraries have retried by then
SILENCE_SECONDS = 30
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")
_OF_LOGIN = re.compile("Credential|RefreshError")  # botocore's and google-auth's errors
# fsspec's own setting for a request without credentials, by protocol.
_ANONYMOUS = {"s3": "FSSPEC_S3_ANON=true", "gs": "FSSPEC_GS_TOKEN=anon", "gcs": "FSSPEC_GS_TOKEN=anon"}


class Refused(Fatal):
    """The store answers, and will not do it with these credentials."""


@dataclass(frozen=True, order=True)
class Store:
    """A URL without its path."""

    host: str  # with its protocol, as in s3://bucket
    outer: str = ""  # for an archive: its own URL, from the ::
    _archives: dict[int, tuple[Any, str]] = field(
        default_factory=dict, compare=False, repr=False
    )  # by process
    _lock: Any = field(default_factory=threading.RLock, compare=False, repr=False)

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Store, (self.host, self.outer)

    @property
    def is_http(self) -> bool:
        return self.host.partition("://")[0].endswith(("http", "https"))

    @contextmanager
    def opened(self) -> Iterator[tuple[Any, str]]:
        """Its file system, and what that puts before each path."""
        if not self.outer:
            yield self._open()  # which fsspec keeps
            return
        with self._lock:  # an archive is one open file, and opening it reads its whole index
            if os.getpid() not in self._archives:
                self._archives[os.getpid()] = self._open()
            yield self._archives[os.getpid()]

    def _open(self) -> tuple[Any, str]:
        import fsspec

        options = {}
        if self.is_http:
            from aiohttp import ClientTimeout

            # By default it would give up on any download after five minutes.
            options["timeout"] = ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
        try:
            filesystem, root = fsspec.url_to_fs(f"{self.host}/{self.outer}", **options)
        except ImportError as error:
            remedy = "Install objectplay with its cluster extra." if "s3" in str(error) else ""
            raise Fatal(
                f"{self.host} cannot be opened: {str(error).rstrip('.')}. {remedy}".rstrip()
            ) from None
        return filesystem, root.rstrip("/")


def _status(error: BaseException) -> int:
    """The HTTP status, where aiohttp, Azure's library or gcsfs gives one."""
    if isinstance(error, OSError) and str(error).startswith("Forbidden"):  # all that gcsfs says of a 403
        return 403
    given = (str(getattr(error, name, "")) for name in ("status", "status_code", "code"))
    return next((int(status) for status in given if re.fullmatch(r"[1-5]\d\d", status)), 0)


class Retries:
    """Those of one request."""

    def __init__(self, url: object) -> None:
        self._url, self._pauses = url, iter(PAUSES_SECONDS)
        self._deadline: float | None = None

    def after(self, error: BaseException) -> None:
        """Pause before the next try, or raise: FileNotFoundError if the URL names nothing, else Fatal."""
        if isinstance(error, Fatal | MemoryError) or getattr(error, "errno", None) == errno.ENOSPC:
            raise error
        if isinstance(error, FileNotFoundError) and str(self._url).startswith("http"):
            error = error.__cause__ or error  # fsspec calls a file missing whatever went wrong
        status = _status(error)
        if isinstance(error, FileNotFoundError | NotADirectoryError) or status == 404:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self._url)) from None
        cause = " ".join(_CREDENTIALS.sub("", str(error)).split()).rstrip(".") or type(error).__name__
        if (
            isinstance(error, PermissionError)
            or status in (401, 403)
            or _OF_LOGIN.search(type(error).__name__)
        ):
            setting = _ANONYMOUS.get(str(self._url).rpartition("::")[2].partition("://")[0])
            public = f" If the bucket is public, set {setting} in the environment to read it without any."
            raise Refused(
                f"{self._url}: access is refused ({cause}). Check the credentials.{public * bool(setting)}"
            ) from None
        if isinstance(error, NotImplementedError | ValueError) or (
            status < 500 and status not in (0, 408, 429)
        ):
            raise Fatal(f"{self._url} cannot be used ({cause}).") from None
        self._deadline = self._deadline or time.monotonic() + PATIENCE_SECONDS
        pause = next(self._pauses, None)
        if pause is None or time.monotonic() > self._deadline:
            raise Fatal(
                f"{self._url} cannot be reached, even with retries ({cause}). "
                "Finished work is kept; run the command again."
            ) from None
        time.sleep(pause)
