"""A rate's files on this disk, checked against their SHA-256."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from objectplay.core.atomic import atomic
from objectplay.core.cache import FILES_AT_ONCE, hashes, lock_for, user_cache
from objectplay.core.errors import refuse_if_any
from objectplay.core.files import digest
from objectplay.core.locations import Location
from objectplay.core.parallel import Pool
from objectplay.core.url import Url


@contextmanager
def verified(folder: Location, sums: dict[str, str]) -> Iterator[Path]:
    """The folder itself, or a copy of a URL's in the user's cache. Open its files within the block."""
    with lock_for("shards", str(folder.resolve())):  # of a machine's ranks, only the first downloads
        local = folder if isinstance(folder, Path) else _download(folder, sums)
        found, problems = hashes(local, sums, "verify"), []
        for name in (name for name in sums if found.get(name) != sums[name]):
            fault = "damaged: its SHA-256 is not the index's" if name in found else "missing"
            problems.append(f"{folder / name} is {fault}.")
        refuse_if_any(problems, "Build or fetch the shards again.")
        yield local


def _download(folder: Url, sums: dict[str, str]) -> Path:
    (copy := user_cache("shards") / digest(str(folder))).mkdir(exist_ok=True)
    whole = [name for name, found in hashes(copy, sums, "verify").items() if found == sums[name]]
    for path in (path for path in copy.iterdir() if path.name not in whole):
        path.unlink()  # a running job keeps the file that it has open

    def download(name: str) -> None:
        with suppress(FileNotFoundError), atomic(copy / name) as partial:
            (folder / name).download(partial)

    calls = {name: (name,) for name in sums if name not in whole}
    list(Pool(FILES_AT_ONCE).map(download, calls, title="download", problems=[]))
    return copy
