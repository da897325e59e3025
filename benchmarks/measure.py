"""What the benchmarks share: timing, taking turns, and printing tables."""

import os
import resource
import shutil
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from objectplay import revisions
from objectplay.core import markdown

DATA = Path(os.environ.get("OBJECTPLAY_DATA", Path(__file__).parents[2] / "shared/data")).absolute()
os.environ["PATH"] = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all threads, and of child processes that have ended
    peak_mb: float = 0


def cost_of(work: Callable[[], object]) -> Cost:
    def cpu() -> float:
        return sum(
            sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )

    started, cpu_before = time.perf_counter(), cpu()
    work()
    return Cost(time.perf_counter() - started, cpu() - cpu_before)


def cost_of_command(*command: object, cwd: Path | None = None) -> Cost:
    """The peak is that of the command's largest process."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def interleave(contenders: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each contender's figure in each round. They alternate, as a machine's speed drifts."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            figures[name].append(contenders[name]())
    return figures


def ratio(above: Sequence[float], below: Sequence[float]) -> float:
    """The median of the rounds' ratios."""
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(markdown.table(header, rows), end="\n\n", flush=True)


def forget_builds(folder: Path) -> None:
    """So that the next build into `folder`/shards starts with no scan, crop or shard."""
    for name in ("shards", ".shards.scratch", ".cache"):
        shutil.rmtree(folder / name, ignore_errors=True)
    os.environ["OBJECTPLAY_CACHE"] = str(folder.absolute() / ".cache")
    revisions.sources(
        code for stage in revisions.STAGES.values() for code in stage.code
    )  # parsed once a user
