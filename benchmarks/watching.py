"""What the live curves cost: in a workspace with shards, python -m benchmarks.watching [KEY=VALUE...]"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import cost_of, print_table
from objectplay.jobs import train
from objectplay.params import load
from objectplay.repro.live import LiveCurves
from objectplay.stages import SHARDS
from objectplay.training.engine.monitor import Monitor

seconds: Counter[str] = Counter()


def timed(part: str, work: Callable[..., object]) -> Callable[..., object]:
    def wrapper(*arguments: object) -> object:
        started = time.perf_counter()
        result = work(*arguments)
        seconds[part] += time.perf_counter() - started
        return result

    return wrapper


if __name__ == "__main__":
    Monitor.__init__, Monitor.top1 = timed("kNN", Monitor.__init__), timed("kNN", Monitor.top1)
    with TemporaryDirectory() as scratch:
        log = timed("DVCLive, with its import", LiveCurves(Path(scratch, "dvclive")).follow)
        whole = cost_of(
            lambda: train.pretrain(load(sys.argv[1:]), SHARDS, Path(scratch, "run"), on_history=log)
        )
    rows = ([part, f"{spent:.2f}", f"{spent / whole.seconds:.1%}"] for part, spent in seconds.items())
    print_table(["", "Seconds", f"Of the run's {whole.seconds:.0f} s"], rows)
