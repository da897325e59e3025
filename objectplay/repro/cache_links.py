"""Storing a stage's large outputs once.

DVC hard-links a new file into its cache. But a rebuilt file whose content it has already, it leaves a copy.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from objectplay.core.files import atomic, md5


def link_to_cache(paths: Iterable[Path]) -> list[Path]:
    """Replace each file by a hard link to DVC's cached copy, if there is one. Returns those replaced."""
    from dvc.repo import Repo

    with Repo() as repo:
        cache = repo.cache.local
    linked = []
    for path in list(paths) if cache.cache_types[0] == "hardlink" else ():
        cached = Path(cache.oid_to_path(md5(path)))
        if cached.exists() and cached.stat().st_size == path.stat().st_size:
            with suppress(OSError):  # the cache may be on another disk
                with atomic(path) as partial:
                    partial.hardlink_to(cached)
                linked.append(path)
    return linked
