"""An output folder: one writer at a time, work in a hidden scratch folder, and the result moved in last."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from objectplay.core.errors import UserError
from objectplay.core.experiments import in_workspace
from objectplay.core.files import digest, flush, link_or_copy, user_cache
from objectplay.core.locations import Location, move, relative
from objectplay.core.url import Url
from objectplay.workspace import ownership, uploads

# The files that say that their folder is complete. They are the first to go and the last to arrive.
COMPLETION_MARKERS = ("index.json", "run.json", "metrics.json")
_SHARD_FILE = re.compile(r"(train|test)-\d{6}\.tar|index\.json|samples\.parquet|README\.md")


class Output:
    """A folder that a command writes, with its scratch folder."""

    def __init__(self, folder: Location, main_file: Location | None = None) -> None:
        """With `main_file`, the folder is the user's, and the scratch folder lies beside that file."""
        self.folder, real = folder, (main_file or folder).resolve()
        if isinstance(real, Url):
            self.scratch = user_cache() / "outputs" / digest(str(real))
        else:
            beside = not real.parent.exists() or (os.access(real.parent, os.W_OK) and not real.is_mount())
            self.scratch = (real.parent if beside else real) / f".{real.name}.scratch"
        self.staging = self.scratch / "staging"  # where a stage writes what `publish` then moves in

    def cache_path(self, name: str, version: str) -> Path:
        return self.scratch / "kept" / name / version

    def cache(self, name: str, version: str) -> Path:
        """A folder that outlasts the command. Those of other versions are deleted.

        In an experiment's copy of the workspace, it starts with what the workspace has kept.
        """
        path = self.cache_path(name, version)
        original = Output(in_workspace(self.folder)).cache_path(name, version)
        if original.exists() and not path.exists():
            shutil.copytree(original, path, copy_function=link_or_copy)
        path.mkdir(parents=True, exist_ok=True)
        (self.scratch / ".gitignore").write_text("*\n")
        for other in set(path.parent.iterdir()) - {path}:
            shutil.rmtree(other)
        return path

    def clear_cache(self, name: str) -> None:
        shutil.rmtree(self.scratch / "kept" / name, ignore_errors=True)
        with suppress(OSError):
            (self.scratch / "kept").rmdir()

    def reserve(self, names: Iterable[str | Path]) -> None:
        """Refuse if a user's file has one of these names. `publish` would, but only after the work."""
        ownership.refuse_to_replace(self.folder / name for name in names)

    def shard_files(self, keep_rates: Iterable[int] = ()) -> list[Path]:
        """What earlier builds wrote here, at any other rate."""
        spared = {f"{rate}fps" for rate in keep_rates}
        return [
            relative(path, self.folder)
            for path in self.folder.glob("*fps/*")
            if path.parent.name[:-3].isdecimal()
            and path.parent.name not in spared
            and _SHARD_FILE.fullmatch(path.name)
            and ownership.is_ours(path)
        ]

    def report_files(self, below: str = "") -> list[Path]:
        """The figures and tables of an earlier report."""
        found = (self.folder / below).glob("table-*")
        return [relative(path, self.folder) for path in found if ownership.is_ours(path)]

    def publish(self, outdated: Iterable[Path] = (), replacing: str = "") -> None:
        """Move the staged files in, and delete the outdated ones. Nothing of the user's is replaced.

        `replacing` names a file that the caller knows to be ours.
        """
        new = [path.relative_to(self.staging) for path in self.staging.rglob("*") if path.is_file()]
        old = list(outdated)
        new.sort(key=_arrival)
        self.reserve(name for name in new if str(name) != replacing)
        with self._ready([self.staging / name for name in new]) as ready:
            for name in sorted(dict.fromkeys(old + new), key=_arrival, reverse=True):
                (self.folder / name).unlink(missing_ok=True)
            for name, source in zip(new, ready, strict=True):
                move(source, self.folder / name)
        for emptied in {name.parent for name in old}:
            with suppress(OSError):
                (self.folder / emptied).rmdir()

    def _ready(self, files: list[Path]) -> AbstractContextManager[Sequence[Location]]:
        """The files, safely in the folder's own disk or store."""
        if isinstance(self.folder, Url):
            return uploads.uploaded(files, self.folder)
        for file in files:
            flush(file)
        return nullcontext(files)


def _arrival(name: Path) -> tuple[bool, ...]:
    """An order in which, wherever the moving stops, each file that is there can still be shown to be ours."""
    return name.name in COMPLETION_MARKERS, bool(ownership.companions(name)), name.name == "README.md"


@contextmanager
def lock_output(folder: Location, main_file: Location | None = None) -> Iterator[Output]:
    """Take the folder for this command, or refuse if another has it."""
    if isinstance(folder, Url):
        uploads.refuse_if_unwritable(folder)
    if folder.is_file():
        raise UserError(f"{folder} is a file. The output must be a folder.")
    output = Output(folder, main_file)
    output.scratch.mkdir(parents=True, exist_ok=True)
    lock = FileLock(output.scratch / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"Another command is writing {main_file or folder}. Wait for it, or choose another output."
        ) from None
    try:
        (output.scratch / ".gitignore").write_text("*\n")
        shutil.rmtree(output.staging, ignore_errors=True)
        output.staging.mkdir()
        yield output
    finally:
        worth_keeping = (output.scratch / "kept").exists()
        shutil.rmtree(output.staging if worth_keeping else output.scratch, ignore_errors=True)
        lock.release()
