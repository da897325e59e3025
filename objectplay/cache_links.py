"""Storing a stage's large outputs once.

DVC hard-links a new file into its cache. But a rebuilt file whose content it has already, it leaves a copy.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from common.files import atomic


def link_to_cache(paths: Iterable[Path]) -> None:
    """Replace each file by a hard link to DVC's cached copy, if there is one."""
    from dvc.repo import Repo

    with Repo() as repo:
        cache = repo.cache.local
    for path in paths if cache.cache_types[0] == "hardlink" else ():
        with path.open("rb") as file:
            cached = Path(cache.oid_to_path(hashlib.file_digest(file, "md5").hexdigest()))
        if cached.exists() and cached.stat().st_size == path.stat().st_size:
            with suppress(OSError), atomic(path) as partial:  # the cache may be on another disk
                partial.hardlink_to(cached)
