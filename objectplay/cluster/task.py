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

# A task hands back the calls that it has not begun by then, so a long video never holds up others.
SECONDS = 1
CODE = (
    "pipeline.stages.scan",
    "pipeline.stages.track",
    "pipeline.stages.extract",
    "pipeline.tracking",
    "cluster",
)


@cache
def versions() -> dict[str, str]:
    """What must agree for the same shards. Not torch, which differs with a worker's hardware."""
    import av
    import cv2
    import numpy

    libraries = {library.__name__: library.__version__ for library in (av, cv2, numpy)}
    return {"objectplay's code": digest(revisions.sources(CODE))[:12], **libraries}


def pack(job: Job, calls: list[Arguments]) -> bytes:
    """`pickle.loads` of this runs the calls, and gives the outcomes of the first so many.

    So the scheduler needs no objectplay, and a worker that lacks it fails like any other task.
    """
    calls = [tuple(one.absolute() if isinstance(one, Path) else one for one in call) for call in calls]
    seen = [[(one, _describe(one)) for one in call if isinstance(one, Path)] for call in calls]

    class Task:
        def __reduce__(self) -> tuple[Any, ...]:
            return run, (versions(), pickle.dumps((job, calls, seen)))

    return pickle.dumps(Task())


def run(expected: dict[str, str], packed: bytes) -> list[Any]:
    """Its name and arguments must stay, for a worker of any release to say that it is of another."""
    from distributed import get_worker

    try:
        _refuse_other_versions(expected)
        job, calls, seen = pickle.loads(packed)
        outcomes, started = [], time.monotonic()
        for arguments, paths in zip(calls, seen, strict=True):
            _refuse_other_files(paths)
            outcomes.append(outcome(job, arguments))
            if time.monotonic() - started > SECONDS:
                break
        return outcomes
    except (Fatal, OSError) as error:
        raise Fatal(f"On the worker {get_worker().address}: {error}") from None


def _refuse_other_versions(expected: dict[str, str]) -> None:
    own = versions()
    if differing := [
        f"{name} is {own.get(name)}, not {at}" for name, at in expected.items() if own.get(name) != at
    ]:
        raise Fatal(
            f"{'; '.join(differing)} as on the client. Install the same on both, and restart the workers."
        )


def _refuse_other_files(seen: list[tuple[Path, str]]) -> None:
    for path, by_client in seen:
        if (here := _describe(path)) != by_client:
            raise Fatal(
                f"{path} is {here}, and on the client {by_client}. Workers need the videos under the "
                "client's path. Mount them there, or put them in a bucket."
            )


def _describe(path: Path) -> str:
    try:
        return "a folder" if path.is_dir() else f"a file of {path.stat().st_size:,} bytes"
    except OSError:
        return "missing"


def content_of(job: Job, *arguments: Any) -> bytes:
    """The file that a job writes, as workers need not share the client's disk."""
    with TemporaryDirectory(prefix="objectplay-") as scratch:
        job(out := Path(scratch, "result"), *arguments)
        return out.read_bytes()
