"""Requests to whatever fsspec opens: retries where they help, and errors that name the URL."""

import errno
import os
import re
import time
from typing import Any

from objectplay.core.errors import Fatal

PAUSES_SECONDS = (0.5, 1, 2, 4)
PATIENCE_SECONDS = 8  # from the first failure, as some stores' libraries have retried by then
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")


def open_store(store: str) -> tuple[Any, str]:
    """The file system of a URL without a path, and what it puts before each path."""
    import fsspec

    try:
        filesystem, root = fsspec.url_to_fs(store)
    except ImportError as error:
        remedy = "Install objectplay with its cluster extra." if "s3" in str(error) else ""
        raise Fatal(f"{store} cannot be opened: {str(error).rstrip('.')}. {remedy}".rstrip()) from None
    return filesystem, root.rstrip("/")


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
        status = getattr(error, "status", None) or 0
        if isinstance(error, FileNotFoundError | NotADirectoryError) or status == 404:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self._url)) from None
        cause = " ".join(_CREDENTIALS.sub("", str(error)).split()).rstrip(".") or type(error).__name__
        if isinstance(error, PermissionError) or status in (401, 403) or "Credential" in type(error).__name__:
            raise Fatal(f"{self._url}: access is refused ({cause}). Check the credentials.") from None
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
