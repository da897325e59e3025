"""An output folder: one writer at a time, work in a hidden scratch folder, and the result moved in last."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from objectplay.core.atomic import flush, link_or_copy
from objectplay.core.cache import Cache, lock_for, user_cache
from objectplay.core.errors import UserError
from objectplay.core.files import digest, sha256
from objectplay.core.locations import Location, in_workspace
from objectplay.core.parallel import Pool, cores
from objectplay.core.url import Url
from objectplay.workspace.ownership import Record

# The files that say that their folder is complete. They are the first to go and the last to arrive.
COMPLETION_MARKERS = ("index.json", "run.json", "metrics.json", "recogniser.json")
CARD = "README.md"  # one that the user has added to may stay, for as long as ours would be the same
UPLOADS = ".objectplay-uploads"  # at a URL, files wait here until all have arrived
UPLOADS_AT_ONCE = 2  # s3fs sends a shard's parts together, and holds them in memory


def beside(output: Location, suffix: str, prefix: str = "") -> Path:
    """A path next to a folder or a file, and named after it. Where there is none, in the user's cache."""
    real = output.resolve()
    if isinstance(real, Path) and (not real.parent.exists() or os.access(real.parent, os.W_OK)):
        return real.parent / f"{prefix}{real.name}.{suffix}"
    return user_cache("outputs") / f"{digest(str(real))}.{suffix}"


def scratch_of(output: Location) -> Path:
    """On the output's own disk, so that files can be linked and renamed."""
    real = output.resolve()
    if isinstance(real, Path) and real.is_dir() and (real.is_mount() or not os.access(real.parent, os.W_OK)):
        return real / f".{real.name}.scratch"
    return beside(real, "scratch", ".")


class Output:
    """A folder that a job writes. Other files in it stay."""

    def __init__(self, folder: Location, job: str, main_file: Location | None = None) -> None:
        """With `main_file`, only that is locked, and the scratch folder lies beside it."""
        self.folder, self._job, self._target = folder, job, main_file or folder
        self.scratch = scratch_of(self._target)
        self.work = self.scratch / "work"  # emptied before and after the job
        self.staging = self.work / "staging"  # where the job writes what `publish` then moves in
        self.spent: list[Path] = []  # cached files, to delete once the result is published
        self._superseded: set[tuple[Path, str]] = set()

    def cache(self, name: str, version: str) -> Cache:
        """In an experiment's copy of the workspace, it starts with what the workspace has cached."""
        path, original = (
            scratch / "cache" / name for scratch in (self.scratch, scratch_of(in_workspace(self._target)))
        )
        if original.exists() and not path.exists():
            shutil.copytree(original, path, copy_function=link_or_copy)
        path.mkdir(parents=True, exist_ok=True)
        return Cache(path, version)

    def reserve(self, names: Iterable[str], below: str = ".") -> None:
        """Refuse if a user's file has one of these names. `publish` would, but only after the work."""
        Record(self.folder / below, self._job).refuse_to_replace(names)

    def supersede(self, below: str = ".", job: str = "") -> None:
        """Have `publish` delete what this job, or another, wrote there before."""
        self._superseded.add((Path(below), job or self._job))

    def publish(self) -> None:
        """Move the staged files in. Wherever that stops, each of our files that is there is recorded."""
        calls = {
            path.relative_to(self.staging): (path,) for path in self.staging.rglob("*") if path.is_file()
        }
        staged: dict[Path, str] = dict(Pool(cores()).map(sha256, calls, title="", problems=[]))
        with lock_for("publish", str(self.folder.resolve())):
            changes, old = [], list[Path]()
            for below, job in self._superseded | {(name.parent, self._job) for name in staged}:
                record = Record(self.folder / below, job)
                new = {name.name: staged[name] for name in staged if (name.parent, self._job) == (below, job)}
                obsolete = set(record.files) - set(new) if (below, job) in self._superseded else set()
                if record.files.get(CARD) == [new.get(CARD)] and (record.folder / CARD).exists():
                    del new[CARD], staged[below / CARD]
                record.refuse_to_replace(new)
                old += [below / name for name in record.unchanged if name in obsolete or name in new]
                changes.append((record, new, obsolete))
            ready = self._bring(staged)
            for record, new, _ in changes:
                record.begin(new)
            for name in sorted(old, key=lambda name: name.name not in COMPLETION_MARKERS):
                (self.folder / name).unlink()
            for name in sorted(staged, key=lambda name: (name.name in COMPLETION_MARKERS, name.name == CARD)):
                _move(ready[name], self.folder / name)
            for record, new, obsolete in changes:
                record.end(new, obsolete)
        emptied = {name.parent for name in old} - {Path()}
        if isinstance(self.folder, Url):
            emptied.add(Path(UPLOADS))
            for left in (self.folder / UPLOADS).iterdir():
                left.unlink()
        for below in emptied:
            with suppress(OSError):
                (self.folder / below).rmdir()

    def _bring(self, files: dict[Path, str]) -> dict[Path, Location]:
        """Each file, safely on the folder's own disk or store. What an earlier command uploaded is used."""
        if isinstance(self.folder, Path):
            for name in files:
                flush(self.staging / name)
            return {name: self.staging / name for name in files}
        waiting = (self.folder / UPLOADS).listed()
        places = {name: waiting / digest(str(name), checksum) for name, checksum in files.items()}
        missing = {
            name: (place, self.staging / name)
            for name, place in places.items()
            if not place.is_file() or place.size() != (self.staging / name).stat().st_size
        }
        list(Pool(UPLOADS_AT_ONCE).map(Url.upload, missing, title="upload", problems=[]))
        return dict(places)


def _move(source: Location, target: Location) -> None:
    if isinstance(source, Url) and isinstance(target, Url):
        source.replace(target)
    else:
        shutil.move(str(source), str(target))


@contextmanager
def publishing(folder: Location, job: str, main_file: Location | None = None) -> Iterator[Output]:
    """Lock the folder, and publish what the block has staged if it ends well."""
    if isinstance(folder, Url):
        (folder / UPLOADS).refuse_if_unwritable()  # before the work, which may take days
    if folder.is_file():
        raise UserError(f"{folder} is a file. The output must be a folder.")
    output = Output(folder, job, main_file)
    output.scratch.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output.scratch / "lock").acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"Another command is writing {main_file or folder}. Wait for it, or choose another output."
        ) from None
    with lock:
        try:
            (output.scratch / ".gitignore").write_text("*\n")
            shutil.rmtree(output.work, ignore_errors=True)
            output.staging.mkdir(parents=True)
            output.reserve([main_file.name] if main_file else [])
            yield output
            output.publish()
            for path in output.spent:
                path.unlink(missing_ok=True)
        finally:
            worth_keeping = any(output.scratch.glob("cache/*/*"))
            shutil.rmtree(output.work if worth_keeping else output.scratch, ignore_errors=True)
