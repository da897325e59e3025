"""Views a second: ours, the bare model, lightly and the authors' recipe. python -m benchmarks.training"""

import argparse
import statistics
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import training_peers as peers
from benchmarks.measure import cost_of, interleave, print_table, ratio
from benchmarks.stand_ins import write_shards
from objectplay.params import load
from objectplay.training import hardware
from objectplay.training.data.batches import Batches
from objectplay.training.data.shards import Shards
from objectplay.training.engine.ranks import Ranks
from objectplay.training.engine.trainer import Trainer
from objectplay.training.settings import Pretraining

BATCH = 128


def job_of(size: int, steps: int) -> tuple[Batches, Pretraining]:
    changes = ["profile=toybox", f"profiles.toybox.image_size={size}", f"train.batch_size={BATCH}"]
    changes += ["pairs={positive: transform, fps: 1, gap: any, mode: range}", "train.method=simclr"]
    settings = load(changes).pretraining
    with TemporaryDirectory() as folder:
        return Batches(Shards(write_shards(Path(folder), steps * BATCH), 1), settings), settings


def compare(
    device: hardware.Hardware, size: int, steps: int, rounds: int, compiled: bool
) -> dict[str, list[float]]:
    job = job_of(size, steps)
    trainer = Trainer(*job, device, Ranks())
    if compiled:
        trainer.compile()
    epochs = {
        "objectplay": lambda: trainer.epoch(0, lambda: None),
        "bare model": peers.bare_model(*job, device, compiled=compiled),
        "lightly": peers.lightly(*job, device, compiled=compiled),
        "authors": peers.authors(*job, device),
    }
    views = 2 * BATCH * steps
    speeds = {name: lambda epoch=epoch: views / cost_of(epoch).seconds for name, epoch in epochs.items()}
    interleave(speeds, 1)  # to warm up
    return interleave(speeds, rounds)


def main() -> None:
    device = hardware.choose_hardware()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[224, 64])
    parser.add_argument("--rounds", type=int, default=2 if device.is_gpu else 3)
    parser.add_argument("--compile", action="store_true", help="at every size; on a GPU 224 px always is")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "This DataLoader will create")
    print(f"{device.name}, {device.precision}. Views a second, and ours as a multiple of each.\n")
    for size in arguments.sizes:
        steps = 48 if device.is_gpu else 2 if size > 128 else 8
        compiled = arguments.compile or (device.is_gpu and size >= 224)  # as the paper's runs are
        speeds = compare(device, size, steps, arguments.rounds, compiled)
        ours = speeds.pop("objectplay")
        others = (
            f"{statistics.median(theirs):,.0f} ({ratio(ours, theirs):.2f}×)" for theirs in speeds.values()
        )
        row = [f"{size} px{', compiled' * compiled}", f"{statistics.median(ours):,.0f}", *others]
        print_table(["Size", "objectplay", *speeds], [row])  # now, as the next size takes minutes


if __name__ == "__main__":
    main()
