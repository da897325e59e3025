"""A rate's files on this disk, checked against their SHA-256. A file is hashed again only if it changes."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from objectplay.core.errors import UserError, refuse_if_any
from objectplay.core.files import atomic, digest, read_json, sha256, user_cache, write_json
from objectplay.core.locations import FILE_CLOCK_TICK_SECONDS, Location, signature
from objectplay.core.parallel import Pool
from objectplay.core.url import Url

FILES_AT_ONCE = 4


@contextmanager
def verified(folder: Location, sums: dict[str, str]) -> Iterator[Path]:
    """The folder itself, or a copy of a URL's in the user's cache. Open its files within the block.

    Processes take turns, so of a machine's ranks only the first downloads or hashes.
    """
    kept = user_cache() / "shards" / digest(str(folder.resolve()))
    local, note = folder if isinstance(folder, Path) else kept, kept.with_suffix(".json")
    with ExitStack() as stack:
        known: dict[str, list[Any]] = {}
        with suppress(OSError, UserError):  # without a cache that can be written, each process hashes
            stack.enter_context(FileLock(kept.with_suffix(".lock")))
            known = read_json(note)

        def is_known(name: str) -> bool:
            return (local / name).is_file() and known.get(name) == [sums[name], signature(local / name)]

        def check(name: str) -> list[Any]:
            path = local / name
            if isinstance(folder, Url) and not (path.is_file() and sha256(path) == sums[name]):
                path.unlink(missing_ok=True)  # a running job keeps the file that it has open
                with suppress(FileNotFoundError), atomic(path) as partial:
                    (folder / name).download(partial)
            if not path.is_file():
                raise UserError(f"{folder / name} is missing.")
            before = signature(path)
            if time.time_ns() - before[-1] < FILE_CLOCK_TICK_SECONDS * 1e9:
                time.sleep(FILE_CLOCK_TICK_SECONDS)  # so that a write after the hashing changes its times
            if sha256(path) != sums[name]:
                raise UserError(f"{folder / name} is damaged: its SHA-256 is not the index's.")
            return [sums[name], before]

        if isinstance(folder, Url):
            _drop_others(kept, sums)
        if new := {name: (name,) for name in sums if not is_known(name)}:
            problems: list[str] = []
            title = "download" if isinstance(folder, Url) else "verify"
            known |= Pool(FILES_AT_ONCE).map(check, new, title=title, problems=problems)
            with suppress(OSError):
                write_json(note, {name: known[name] for name in sums if name in known})
            refuse_if_any(problems, "Build or fetch the shards again.")
        yield local


def _drop_others(copy: Path, names: dict[str, str]) -> None:
    """Those of an earlier build, and unfinished downloads."""
    copy.mkdir(parents=True, exist_ok=True)
    for path in copy.iterdir():
        if path.name not in names:
            path.unlink()
