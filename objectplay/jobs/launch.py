"""Starting and ending: training's libraries, torchrun for several local devices, and orphaned processes."""

import os
import signal
import sys
import threading
import time
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import psutil

from objectplay.core.errors import UserError
from objectplay.core.parallel import cores
from objectplay.training.data.index import rate_folders, read_index, shards_digest
from objectplay.training.settings import Pretraining

if TYPE_CHECKING:
    from objectplay.training.data.shards import Shards

VERIFIED = "OBJECTPLAY_VERIFIED_SHARDS"  # the digest of those that the process which started torchrun hashed


def need_training_extra() -> None:
    if not find_spec("torch"):
        raise UserError(
            "This needs torch. Install objectplay with its train extra: pip install '.[train]' in its "
            "checkout, or add [train] to the wheel's path. For the shards alone, run `dvc repro shard`."
        )


def open_shards(path: Path, rate: int) -> "Shards":
    """Open a rate for training, so that each tar is hashed once on each machine, however many ranks it has.

    No rank trains on a tar that another has yet to hash, as the first step waits for all ranks.
    """
    from objectplay.training.data.shards import Shards

    hashed = slice(None)
    if "LOCAL_WORLD_SIZE" in os.environ:
        hashed = slice(int(os.environ["LOCAL_RANK"]), None, int(os.environ["LOCAL_WORLD_SIZE"]))
    if VERIFIED in os.environ and os.environ[VERIFIED] == shards_digest(read_index(rate_folders(path)[rate])):
        hashed = slice(0)
    return Shards(path, rate, hashed=hashed)


def restart_under_torchrun(path: Path, settings: Pretraining, devices: int) -> NoReturn:
    """Replace this process with torchrun, which runs the same command once for each device."""
    from objectplay.training.data.batches import Batches

    shards = open_shards(path, settings.pairs.fps)
    Batches(shards, settings, ranks=devices)  # refuses a mistake once, not from each rank
    os.environ[VERIFIED] = shards.digest
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores() // devices)))
    torchrun = [sys.executable, "-P", "-m", "torch.distributed.run", f"--nproc-per-node={devices}"]
    on_loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["--no-python", sys.executable, "-P", "-m", "objectplay", *sys.argv[1:]]
    os.execv(sys.executable, [*torchrun, *on_loopback, *command])


def _starters() -> list[psutil.Process]:
    """This process's parent. Under DVC, all its ancestors up to DVC, as a shell may stand in between."""
    found = []
    for ancestor in psutil.Process().parents():
        found.append(ancestor)
        try:
            if "DVC_STAGE" not in ancestor.environ():
                break
        except psutil.Error:
            break
    return found


def end_with_parent() -> None:
    """A killed DVC or torchrun cannot stop what it started, so that stops itself when it is orphaned."""
    is_rank, starters = "TORCHELASTIC_RUN_ID" in os.environ, _starters()

    def watch() -> None:
        while all(child.ppid() == parent.pid for child, parent in pairwise([psutil.Process(), *starters])):
            time.sleep(0.1)
        if is_rank:
            os._exit(1)  # a rank may be in a collective, where no signal reaches it
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
