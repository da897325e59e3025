"""Views a second: ours, the bare model, lightly and the authors' recipe. python -m benchmarks.training"""

import argparse
import statistics
import warnings
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import training_peers as peers
from benchmarks.measure import cost_of, interleave, print_table, ratio
from benchmarks.stand_ins import write_shards
from objectplay.jobs.train import load_backbone
from objectplay.params import load
from objectplay.training import hardware
from objectplay.training.backbones.backbone import Backbone
from objectplay.training.data.batches import Batches
from objectplay.training.data.shards import Shards
from objectplay.training.engine.ranks import Ranks
from objectplay.training.engine.trainer import Trainer
from objectplay.training.settings import METHODS, Pretraining

BATCH = 128
Job = tuple[Batches, Backbone, Pretraining]


def job_of(size: int, steps: int, recipe: str = "paper", method: str = "simclr") -> Job:
    changes = [
        "profile=toybox",
        f"image_size={size}",
        f"recipe={recipe}",
        "model={}",
        f"train.batch_size={BATCH}",
    ]
    changes += ["pairs={positive: transform, fps: 1, gap: any, mode: range}", f"train.method={method}"]
    params = load(changes)
    with TemporaryDirectory() as folder:
        shards = Shards(write_shards(Path(folder), steps * BATCH), 1)
    return Batches(shards, params.pretraining), load_backbone(params), params.pretraining


def compare(
    job: Job, device: hardware.Hardware, rounds: int, *, compiled: bool, authors: bool
) -> dict[str, list[float]]:
    batches, _, settings = job
    trainer = Trainer(*job, device, Ranks())
    if compiled:
        trainer.compile()
    epochs = {
        "objectplay": lambda: trainer.epoch(0, lambda: None),
        "bare model": peers.bare_model(*job, device, compiled=compiled),
        "lightly": peers.lightly(batches, settings, device, compiled=compiled),
    }
    if authors:
        epochs["authors"] = peers.authors(batches, settings, device)
    views = batches.of_epoch(0).size
    speeds = {name: lambda epoch=epoch: views / cost_of(epoch).seconds for name, epoch in epochs.items()}
    interleave(speeds, 1)  # to warm up
    return interleave(speeds, rounds)


def main() -> None:
    device = hardware.choose_hardware()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[224, 64])
    parser.add_argument("--rounds", type=int, default=2 if device.is_gpu else 3)
    parser.add_argument("--compile", action="store_true", help="at every size; on a GPU 224 px always is")
    parser.add_argument(
        "--tuned", action="store_true", help="every method by that recipe, not the paper's SimCLR"
    )
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "This DataLoader will create")
    print(f"{device.name}, {device.precision}. Views a second, and ours as a multiple of each.\n")
    recipe, methods = ("tuned", METHODS) if arguments.tuned else ("paper", ["simclr"])
    for size, method in product(arguments.sizes, methods):
        steps = 48 if device.is_gpu else 2 if size > 128 else 8
        compiled = arguments.compile or (device.is_gpu and size >= 224)  # as the paper's runs are
        job = job_of(size, steps, recipe, method)
        speeds = compare(job, device, arguments.rounds, compiled=compiled, authors=not arguments.tuned)
        ours = speeds.pop("objectplay")
        others = (
            f"{statistics.median(theirs):,.0f} ({ratio(ours, theirs):.2f}×)" for theirs in speeds.values()
        )
        row = [f"{method}, {size} px{', compiled' * compiled}", f"{statistics.median(ours):,.0f}", *others]
        print_table(["Case", "objectplay", *speeds], [row])  # now, as the next case takes minutes


if __name__ == "__main__":
    main()
