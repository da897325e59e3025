"""Work on all cores.

Threads, not processes: decoding, resizing and hashing all release the GIL, there is nothing to
start up, and no worker can outlive a killed command.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import TypeVar

from objectplay.core.console import progress
from objectplay.core.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_if_cancelled() -> None:
    """Long jobs call this often, so that Ctrl-C does not have to wait for them."""
    if (cancelled := getattr(_worker, "cancelled", None)) and cancelled.is_set():
        raise CancelledError


def map_in_threads(
    job: Callable[[Item], Result], items: Sequence[Item], *, title: str, workers: int, problems: list[str]
) -> Iterator[tuple[Item, Result]]:
    """Yield items with their results as they finish. A UserError goes to `problems` and stops no other."""
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=lambda: setattr(_worker, "cancelled", cancelled))
    failures = []
    try:
        futures = {pool.submit(job, item): item for item in items}
        with progress(title, len(items)) as advance:
            for future in as_completed(futures):
                advance()
                try:
                    yield futures[future], future.result()
                except UserError as error:
                    failures.append(str(error))
        problems.extend(sorted(failures))
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
