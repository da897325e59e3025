"""What a worker runs: a few calls of one job, after checking that it would do as the client does."""

import pickle
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from objectplay import revisions
from objectplay.core.errors import Fatal
from objectplay.core.files import digest
from objectplay.core.parallel import Arguments, Job, outcome
from objectplay.pipeline.media.frame_folder import frame_names, video_fingerprint

# A task hands back the calls that it has not begun by then, so a long video never holds up others.
SECONDS = 1
SAME_VIDEOS = "Workers need the videos under the client's path. Mount them there, or put them in a bucket."


@cache
def versions() -> dict[str, str]:
    """What must agree for the same shards. Not torch, which differs with a worker's hardware."""
    import av
    import cv2
    import numpy
    import PIL

    libraries = {library.__name__: library.__version__ for library in (av, cv2, numpy, PIL)}
    code = [name for stage in ("scan", "track", "extract") for name in revisions.STAGES[stage].code]
    return {"objectplay's code": digest(revisions.sources([*code, "cluster"]))[:12], **libraries}


def pack(job: Job, calls: list[Arguments]) -> bytes:
    """`pickle.loads` of this runs the calls, and gives the outcomes of the first so many.

    So the scheduler needs no objectplay, and a worker that lacks it fails like any other task.
    """
    calls = [tuple(one.absolute() if isinstance(one, Path) else one for one in call) for call in calls]
    seen = [[(one, *_describe(one)) for one in call if isinstance(one, Path)] for call in calls]

    class Task:
        def __reduce__(self) -> tuple[Any, ...]:
            return run, (versions(), pickle.dumps((job, calls, seen)))

    return pickle.dumps(Task())


def run(expected: dict[str, str], packed: bytes) -> tuple[list[Any], dict[Path, str], str]:
    """Its name and arguments must stay, for a worker of any release to say that it is of another."""
    from distributed import get_worker

    worker = f"On the worker {get_worker().address}"
    try:
        _refuse_other_versions(expected)
        job, calls, seen = pickle.loads(packed)
        outcomes, copies, started = [], {}, time.monotonic()
        for arguments, paths in zip(calls, seen, strict=True):
            for path, size, dates in paths:
                if (here := _describe(path))[0] != size:
                    raise Fatal(f"{path} is {here[0]}, and on the client {size}. {SAME_VIDEOS}")
                if here[1] != dates:
                    copies[path] = video_fingerprint(path)
            outcomes.append(outcome(job, arguments))
            if time.monotonic() - started > SECONDS:
                break
        return outcomes, copies, worker
    except (Fatal, OSError) as error:
        raise Fatal(f"{worker}: {error}") from None


def accept(outcomes: list[Any], copies: dict[Path, str], worker: str) -> list[Any]:
    """On the client. A video that has other dates on the worker is a copy, and must have the same content."""
    for path, on_worker in copies.items():
        if on_worker != video_fingerprint(path):
            raise Fatal(f"{worker}: {path} differs from the client's. {SAME_VIDEOS}")
    return outcomes


def _refuse_other_versions(expected: dict[str, str]) -> None:
    own = versions()
    if differing := [
        f"{name} is {own.get(name)}, not {at}" for name, at in expected.items() if own.get(name) != at
    ]:
        raise Fatal(
            f"{'; '.join(differing)} as on the client. Install the same on both, and restart the workers."
        )


def _describe(path: Path) -> tuple[str, str]:
    """A video's size in words, and a digest of its files' names and times."""
    try:
        files = {name: (path / name).stat() for name in (frame_names(path) if path.is_dir() else ["."])}
    except OSError:
        return "missing", ""
    kind = f"a folder of {len(files):,} frames," if path.is_dir() else "a file"
    dates = {name: (status.st_mtime_ns, status.st_ctime_ns) for name, status in files.items()}
    return f"{kind} of {sum(status.st_size for status in files.values()):,} bytes", digest(dates)


def content_of(job: Job, *arguments: Any) -> bytes:
    """The file that a job writes, as workers need not share the client's disk."""
    with TemporaryDirectory(prefix="objectplay-") as scratch:
        job(out := Path(scratch, "result"), *arguments)
        return out.read_bytes()
