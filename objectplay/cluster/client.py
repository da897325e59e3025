"""A Dask cluster as a pool. It is contacted only when there is work for it."""

import logging
import pickle
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from objectplay.cluster import task
from objectplay.core.console import say
from objectplay.core.errors import Fatal
from objectplay.core.parallel import Arguments, Job, Key, Pool

CONNECT_SECONDS = 5
# Dask spends milliseconds on a task, which is as long as a small video takes.
MAX_CALLS_IN_A_TASK = 64
TASKS_FOR_A_THREAD = 2  # so that it need not wait for its next. It also bounds the results that wait for us.


@dataclass(frozen=True)
class Cluster(Pool):
    address: str

    def threads_for(self, calls: int) -> int:
        return 1  # Dask gives a task one

    def write(
        self, job: Job, calls: Mapping[Path, Arguments], title: str, problems: list[str]
    ) -> Iterator[Path]:
        for file, content in self.map(partial(task.content_of, job), calls, title=title, problems=problems):
            file.write_bytes(content)
            yield file

    def _outcomes(self, job: Job, calls: Mapping[Key, Arguments]) -> Generator[tuple[Key, Any], None, None]:
        waiting, finished = deque(calls), SimpleQueue[Any]()
        running: dict[Any, list[Key]] = {}
        threads = 1

        def fetch(future: Any) -> None:
            """In Dask's thread for callbacks, as it blocks if the last worker dies before sending."""
            try:
                finished.put((future, future.result()))
            except Exception as error:
                finished.put((future, error))

        with self._connected() as client:
            while waiting or running:
                had_workers, threads = bool(threads), client.scheduler_info(n_workers=0).get("total_threads")
                if had_workers and not threads:
                    say(f"Waiting for {self.address} to have a worker.")
                capacity = TASKS_FOR_A_THREAD * (threads or 1)
                while waiting and len(running) < capacity:
                    count = min(MAX_CALLS_IN_A_TASK, 1 + len(waiting) // (2 * capacity))
                    keys = [waiting.popleft() for _ in range(count)]
                    future = client.submit(pickle.loads, task.pack(job, [calls[k] for k in keys]), pure=False)
                    future.add_done_callback(fetch)
                    running[future] = keys
                try:
                    future, result = finished.get(timeout=1)
                except Empty:  # more workers may have come
                    continue
                keys = running.pop(future)
                outcomes = self._accept(result, [calls[key][0] for key in keys])
                future.release()
                waiting.extendleft(reversed(keys[len(outcomes) :]))
                yield from zip(keys, outcomes, strict=False)

    def _accept(self, result: Any, videos: list[object]) -> list[Any]:
        from distributed import KilledWorker

        try:
            if isinstance(result, Exception):
                raise result
            return task.accept(*result)
        except KilledWorker:
            raise Fatal(
                f"Several workers died while they had {' or '.join(map(str, videos))}. Give them more memory "
                "or time. If one video stops them again, leave it out with the profile's `exclude`."
            ) from None
        except (ImportError, AttributeError) as error:
            if isinstance(error, AttributeError) and task.__name__ not in str(error):
                raise
            raise Fatal(
                f"A worker of {self.address} lacks objectplay, or has another version ({error}). Install "
                "the client's on each, and restart the workers."
            ) from None

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        if not find_spec("distributed"):
            raise Fatal(
                "A cluster needs Dask. Install objectplay with its cluster extra, or set cluster to none."
            )
        import distributed
        from distributed.client import ClosedClientError
        from distributed.versions import VersionMismatchWarning

        for name in ("distributed", "distributed.client"):  # their errors reach us as exceptions
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        warnings.simplefilter("ignore", VersionMismatchWarning)  # those that matter are refused
        try:
            client = distributed.Client(self.address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, RuntimeError) as error:
            raise Fatal(
                f"No Dask scheduler answers at {self.address} ({error}). Start one, correct the address, or "
                "set cluster to none."
            ) from None
        try:
            found: Any = client.get_versions(check=False)
            for name, of_process in {self.address: found["scheduler"], **found["workers"]}.items():
                if (theirs := of_process["packages"]["distributed"]) != (own := distributed.__version__):
                    raise Fatal(f"{name} has Dask {theirs}, and the client {own}. Install the same on both.")
            yield client
        except (CancelledError, ClosedClientError, distributed.comm.CommClosedError):
            raise Fatal(
                f"The scheduler at {self.address} is gone. Finished work is kept; run the command again."
            ) from None
        finally:
            client.close()
