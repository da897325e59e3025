"""An output folder: one writer at a time, work in a hidden scratch folder, and the result moved in last."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from common.errors import UserError
from common.files import flush

# The files that say that their folder is complete. They are the first to go and the last to arrive.
SEALS = ("index.json", "run.json", "metrics.json")
_SHARD_FILE = re.compile(r"\d+fps/((train|test)-\d{6}\.tar|index\.json|samples\.parquet|README\.md)")


@dataclass
class Output:
    folder: Path
    scratch: Path

    @property
    def staging(self) -> Path:
        """Where a stage writes what `publish` then moves into the folder."""
        return self.scratch / "staging"

    def kept(self, name: str, version: str) -> Path:
        """A folder that outlasts the command. Those of other versions are deleted."""
        path = self.scratch / "kept" / name / version
        path.mkdir(parents=True, exist_ok=True)
        for other in set(path.parent.iterdir()) - {path}:
            shutil.rmtree(other)
        return path

    def forget(self) -> None:
        shutil.rmtree(self.scratch / "kept", ignore_errors=True)

    def publish(self) -> None:
        """Move the staged files in. Of what is there, only these names and the shards of an old build go."""
        new = [path.relative_to(self.staging) for path in self.staging.rglob("*") if path.is_file()]
        old = []
        if any(_SHARD_FILE.fullmatch(name.as_posix()) for name in new):
            present = (path.relative_to(self.folder) for path in self.folder.glob("*fps/*"))
            old = [name for name in present if _SHARD_FILE.fullmatch(name.as_posix())]
            built = {name.parent for name in old if name.suffix in (".tar", ".parquet")}
            old = [name for name in old if name.parent in built]
        for name in new:
            flush(self.staging / name)
        for name in sorted(old + new, key=lambda name: name.name not in SEALS):
            (self.folder / name).unlink(missing_ok=True)
        for name in sorted(new, key=lambda name: name.name in SEALS):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.staging / name, self.folder / name)
        for emptied in {name.parent for name in old}:
            with suppress(OSError):
                (self.folder / emptied).rmdir()


@contextmanager
def claim(folder: Path) -> Iterator[Output]:
    """Take the folder for this command, or refuse if another has it."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. The output must be a folder.")
    real = folder.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    beside = os.access(real.parent, os.W_OK) and not real.is_mount()
    output = Output(folder, (real.parent if beside else real) / f".{real.name}.scratch")
    output.scratch.mkdir(parents=True, exist_ok=True)
    lock = FileLock(output.scratch / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"Another command is writing {folder}. Wait for it, or choose another output."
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
