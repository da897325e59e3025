"""Work on all cores.

Threads, not processes: decoding, resizing and hashing all release the GIL, there is nothing to
start up, and no worker can outlive a killed command.
"""

import os
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from objectplay.core.console import progress
from objectplay.core.errors import Fatal, UserError

Key = TypeVar("Key")
Job = Callable[..., Any]  # a function at the top of its module, so that another machine can find it
Arguments = tuple[Any, ...]

BAD_VIDEO_REMEDY = "Restore each missing or damaged video, or leave it out with the profile's `exclude`."

_worker = threading.local()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_if_cancelled() -> None:
    """Long jobs call this often, so that Ctrl-C does not have to wait for them."""
    if (cancelled := getattr(_worker, "cancelled", None)) and cancelled.is_set():
        raise CancelledError


def outcome(job: Job, arguments: Arguments) -> Any:
    """The job's result, or the UserError that concerns only this call."""
    try:
        return job(*arguments)
    except Fatal:
        raise
    except UserError as error:
        return error.with_traceback(None)


@dataclass(frozen=True)
class Pool:
    """Runs a job for each video, here in threads. A cluster does the same on other machines."""

    workers: int

    def at_most(self, workers: int) -> Self:
        return replace(self, workers=min(self.workers, workers))

    def threads_for(self, calls: int) -> int:
        """How many threads each of so many calls at once may use."""
        return max(1, self.workers // max(1, calls))

    def map(
        self, job: Job, calls: Mapping[Key, Arguments], *, title: str, problems: list[str]
    ) -> Iterator[tuple[Key, Any]]:
        """Yield keys and results as they finish. A UserError goes to `problems` and stops no other."""
        if not calls:
            return
        failures = []
        with closing(self._outcomes(job, calls)) as outcomes, progress(title, len(calls)) as advance:
            for key, result in outcomes:
                advance()
                if isinstance(result, UserError):
                    failures.append(str(result))
                else:
                    yield key, result
        problems.extend(sorted(failures))

    def write(
        self, job: Job, calls: Mapping[Path, Arguments], title: str, problems: list[str]
    ) -> Iterator[Path]:
        """Yield each file when it is written. The job gets its path before the other arguments."""
        with_paths = {file: (file, *arguments) for file, arguments in calls.items()}
        return (file for file, _ in self.map(job, with_paths, title=title, problems=problems))

    def _outcomes(self, job: Job, calls: Mapping[Key, Arguments]) -> Generator[tuple[Key, Any], None, None]:
        cancelled = threading.Event()
        pool = ThreadPoolExecutor(self.workers, initializer=lambda: setattr(_worker, "cancelled", cancelled))
        try:
            futures = {pool.submit(outcome, job, arguments): key for key, arguments in calls.items()}
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
