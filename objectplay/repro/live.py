"""A run's history, logged through DVCLive as it grows, for `dvc plots` and DVC's editor extension.

Only DVC's stages use it: anywhere else, DVCLive would make the user's git repository a DVC one.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from objectplay.core.files import read_csv
from objectplay.jobs.launch import need_training_extra

LOGGED = ("loss", "lr", "knn_top1")  # of history.csv's columns


@contextmanager
def live_curves(folder: Path) -> Iterator[Callable[[Path], None]]:
    """Yield a function that logs the epochs that a history has gained, from the first one on."""
    need_training_extra()
    from dvclive import Live

    logging.getLogger("dvclive").setLevel(logging.ERROR)
    live = Live(str(folder), save_dvc_exp=False, dvcyaml=False)

    def log(history: Path) -> None:
        for row in read_csv(history)[max(0, live.step - 1) :]:
            live.step = int(row["epoch"])
            for name in filter(row.get, LOGGED):
                live.log_metric(name, float(row[name]))
            live.next_step()

    yield log
    live.end()
