"""`dvc exp run --queue` and `--temp` work in a copy of the workspace, without what git ignores."""

import os
from pathlib import Path
from typing import TypeVar

from objectplay.core.url import Url

PathOrUrl = TypeVar("PathOrUrl", Path, Url, Path | Url)


def in_workspace(path: PathOrUrl) -> PathOrUrl:
    """In such a copy, the path as the workspace itself sees it. Anywhere else, the path as it is."""
    if isinstance(path, Url):
        return path
    workspace = Path(os.environ.get("DVC_ROOT", "")).resolve()
    return workspace / path if Path.cwd().is_relative_to((workspace / ".dvc/tmp/exps").resolve()) else path


def as_queued(path: PathOrUrl) -> PathOrUrl:
    """The copy's own file if git gave it one, as that is the file as it was when the run was queued."""
    return path if isinstance(path, Url) or path.exists() else in_workspace(path)
