"""What the live curves cost: in a workspace with shards, python -m benchmarks.watching [KEY=VALUE...]"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import cost_of, print_table
from objectplay.jobs import train
from objectplay.params import load
from objectplay.repro.live import live_curves
from objectplay.stages import SHARDS
from objectplay.training.engine.monitor import Monitor
from objectplay.workspace.outputs import publishing

seconds: Counter[str] = Counter()


def timed(part: str, work: Callable[..., object]) -> Callable[..., object]:
    def wrapper(*arguments: object) -> object:
        started = time.perf_counter()
        result = work(*arguments)
        seconds[part] += time.perf_counter() - started
        return result

    return wrapper


def run(scratch: Path) -> None:
    with publishing(scratch / "run", "pretrain") as output, ExitStack() as stack:
        part = "DVCLive, with its import"
        log = timed(part, stack.enter_context)(live_curves(scratch / "dvclive"))
        train.pretrain(load(sys.argv[1:]), SHARDS, output, timed(part, log))


if __name__ == "__main__":
    Monitor.__init__, Monitor.top1 = timed("kNN", Monitor.__init__), timed("kNN", Monitor.top1)
    with TemporaryDirectory() as scratch:
        whole = cost_of(lambda: run(Path(scratch)))
    rows = ([part, f"{spent:.2f}", f"{spent / whole.seconds:.1%}"] for part, spent in seconds.items())
    print_table(["", "Seconds", f"Of the run's {whole.seconds:.0f} s"], rows)
