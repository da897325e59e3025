"""A run's history, logged through DVCLive as it grows, for `dvc plots` and DVC's editor extension.

Only DVC's stages use it: anywhere else, DVCLive would make the user's git repository a DVC one.
"""

import logging
from pathlib import Path
from typing import Any

from objectplay.core.files import read_csv

LOGGED = ("loss", "lr", "knn_top1")  # of history.csv's columns


class LiveCurves:
    """It starts from the first epoch each time, so a resumed or restored run has its whole curves."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._logged = folder, 0
        self._live: Any = None

    def follow(self, history: Path) -> None:
        """Log the epochs that the file has gained."""
        if not self._live:
            from dvclive import Live

            logging.getLogger("dvclive").setLevel(logging.ERROR)
            self._live = Live(str(self._folder), save_dvc_exp=False, dvcyaml=False)
        for row in read_csv(history)[self._logged :]:
            self._live.step = self._logged = int(row["epoch"])
            for name in filter(row.get, LOGGED):
                self._live.log_metric(name, float(row[name]))
            self._live.next_step()

    def end(self, history: Path) -> None:
        self.follow(history)
        self._live.end()
