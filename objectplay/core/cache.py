"""The two ways to keep work between commands. An entry that is missing or damaged is made again."""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from objectplay.core.atomic import link_or_copy
from objectplay.core.errors import refuse_if_any
from objectplay.core.files import digest, fingerprint, sha256, write_text
from objectplay.core.locations import Location, signature
from objectplay.core.parallel import BAD_VIDEO_REMEDY, Arguments, Job, Pool

FILES_AT_ONCE = 4
USER_CACHE = {
    "files": "hashes and scans of files",
    "tracks": "the tracker's boxes",
    "untrained": "the scores of untrained encoders",
    "shards": "shards downloaded from URLs",
    "outputs": "the scratch folders of outputs that are URLs",
}
_stand_in = cache(TemporaryDirectory)


def user_cache_root() -> Path:
    return Path(os.environ.get("OBJECTPLAY_CACHE") or user_cache_path("objectplay"))


def user_cache(name: str) -> Path:
    """A folder that all commands and workspaces share. Where it cannot be written, a temporary one."""
    with suppress(OSError):
        (folder := user_cache_root() / name).mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return Path(_stand_in(prefix=f"objectplay-{name}-").name)


def trim_user_cache(name: str, unused_days: float | None) -> int:
    """Delete the files that have not been read for so long. Returns the bytes that are left."""
    folder, left = user_cache_root() / name, 0
    for path in list(folder.rglob("*")):
        # Each of ours has a digest in its path.
        if path.is_file() and re.search("(^|/)[0-9a-f]{32}", path.relative_to(folder).as_posix()):
            status = path.stat()
            unused_seconds = time.time() - max(status.st_atime, status.st_mtime)
            if unused_days is not None and unused_seconds >= unused_days * 86_400:
                path.unlink()
            else:
                left += status.st_size
    return left


def lock_for(*key: object) -> FileLock:
    return FileLock(user_cache("files") / f"{digest(*key)}.lock")


def unless_unchanged(
    key: object,
    job: Job,
    calls: Mapping[str, Arguments],
    signatures: Mapping[str, Any],
    pool: Pool,
    title: str = "",
    problems: list[str] | None = None,
) -> dict[str, Any]:
    """Each name's result as JSON values. The job runs only where the name's signature has changed.

    `key` tells apart jobs and folders. Processes take turns, so only the first does the work. Errors go to
    `problems`, or else are raised.
    """
    log, failed = user_cache("files") / f"{digest(key)}.txt", [] if problems is None else problems
    with lock_for(key):
        lines = log.read_text(errors="replace").splitlines(keepends=True) if log.exists() else []
        latest = {}  # by name: the signature, the result and the line
        for line in lines:
            if line[:32] == digest(line[32:]):
                name, *entry = json.loads(line[32:])
                latest[name] = [*entry, line]
        if len(latest) < len(lines):
            write_text(log, "".join(line for *_, line in latest.values()))
        new = {name: calls[name] for name in calls if latest.get(name, [""])[0] != signatures[name]}
        with log.open("a", buffering=1) as file:
            for name, result in pool.map(job, new, title=title, problems=failed):
                text = json.dumps([name, signatures[name], result]) + "\n"
                file.write(digest(text) + text)
                latest[name] = json.loads(text)[1:]
    refuse_if_any(failed if problems is None else [])
    return {name: latest[name][1] for name in calls if latest.get(name, [""])[0] == signatures[name]}


def hashes(
    folder: Location, names: Iterable[str], title: str = "", sha256_of: Callable[[Any], str] = sha256
) -> dict[str, str]:
    """The SHA-256 of each of these files that exists."""
    paths = {name: (path,) for name in names if (path := folder / name).is_file()}
    signatures = {name: signature(path) for name, (path,) in paths.items()}
    key = ["sha256", str(folder.resolve())]
    return unless_unchanged(key, sha256_of, paths, signatures, Pool(FILES_AT_ONCE), title) if paths else {}


class Cache:
    """Files, each under a key that holds all that it depends on. A file's name ends with its checksum."""

    def __init__(self, folder: Path, version: str) -> None:
        self.folder, self._version = folder, version
        self._entries = {path.name[:32]: path for path in folder.glob("*-*.bin")}

    def get(self, key: object) -> Path | None:
        path = self._entries.get(digest(self._version, key))
        return path if path and is_intact(path) else None

    def find(self, keys: Iterable[str]) -> dict[str, Path]:
        return {key: path for key in keys if (path := self.get(key))}

    def add(self, key: object, file: Path) -> Path:
        """Keep the file as a hard link, so it must not be written again."""
        name = digest(self._version, key)
        earlier, path = self._entries.get(name), self.folder / f"{name}-{fingerprint(file)}.bin"
        if not is_intact(path):
            path.unlink(missing_ok=True)
            link_or_copy(file, path)
        if earlier and earlier != path:
            earlier.unlink(missing_ok=True)
        self._entries[name] = path
        return path

    def make(self, job: Job, calls: Mapping[str, Arguments], pool: Pool, title: str) -> dict[str, Path]:
        """Add a file for each key. The job gets the path to write before its other arguments."""
        made, problems = {}, list[str]()
        with TemporaryDirectory(prefix=".", dir=self.folder) as scratch:
            for path in pool.write(job, {Path(scratch, key): calls[key] for key in calls}, title, problems):
                made[path.name] = self.add(path.name, path)
                path.unlink()
        refuse_if_any(problems, BAD_VIDEO_REMEDY)
        return made

    def unlinked(self) -> list[Path]:
        """The files that have no other name."""
        return [path for path in self.folder.iterdir() if path.stat().st_nlink == 1]

    def keep_only(self, paths: Iterable[Path]) -> None:
        kept = set(paths)
        for path in set(self.folder.iterdir()) - kept:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def is_intact(path: Path) -> bool:
    return path.is_file() and path.stem.endswith(fingerprint(path))
