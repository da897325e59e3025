"""Starting and ending: training's libraries, torchrun for several local devices, and orphaned processes."""

import gc
import os
import signal
import sys
import threading
import time
from importlib.util import find_spec
from itertools import pairwise
from typing import TYPE_CHECKING, NoReturn

import psutil

from objectplay.core.errors import UserError
from objectplay.core.parallel import cores
from objectplay.training.settings import Pretraining

if TYPE_CHECKING:
    from objectplay.training.data.shards import Shards


def need_training_extra() -> None:
    if not find_spec("torch"):
        raise UserError(
            "This needs torch. Install objectplay with its train extra: pip install '.[train]' in its "
            "checkout, or add [train] to the wheel's path. For the shards alone, run `dvc repro shard`."
        )


def import_torch() -> None:
    need_training_extra()
    if "torchvision" not in sys.modules:
        # These make a million objects that stay, and searching them for garbage takes a third of the time.
        gc.disable()
        import torchvision  # noqa: F401

        gc.freeze()
        gc.enable()


def is_main_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def restart_under_torchrun(shards: "Shards", settings: Pretraining, devices: int) -> NoReturn:
    """Replace this process with torchrun, which runs the same command once for each device."""
    from objectplay.training.data.batches import Batches

    Batches(shards, settings, ranks=devices)  # refuses a mistake once, not from each rank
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
    if not os.environ.keys() & {"DVC_STAGE", "TORCHELASTIC_RUN_ID"}:
        return
    is_rank, starters = "TORCHELASTIC_RUN_ID" in os.environ, _starters()

    def watch() -> None:
        while all(child.ppid() == parent.pid for child, parent in pairwise([psutil.Process(), *starters])):
            time.sleep(0.1)
        if is_rank:
            os._exit(1)  # a rank may be in a collective, where no signal reaches it
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
