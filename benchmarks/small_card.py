"""Training on more images than the GPU holds, beside the bare model. python -m benchmarks.small_card

All but 8 GB of the card's memory is taken away first, and the images are as many as Toybox has at 1 fps.
"""

import resource
import statistics

import torch

from benchmarks import training_peers as peers
from benchmarks.measure import cost_of, interleave, print_table, ratio
from benchmarks.training import BATCH, job_of
from objectplay.training import hardware
from objectplay.training.engine.ranks import Ranks
from objectplay.training.engine.trainer import Trainer

CARD_BYTES, SIZE, STEPS = 8 << 30, 224, 390


def main() -> None:
    device, job = hardware.choose_hardware(), job_of(SIZE, STEPS)
    ballast = torch.empty(max(0, torch.cuda.mem_get_info()[1] - CARD_BYTES), dtype=torch.uint8, device="cuda")
    trainer = Trainer(*job, device, Ranks())
    trainer.compile()
    trainer.epoch(0, lambda: None)
    free, host_mb = torch.cuda.mem_get_info()[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    del ballast  # the bare model needs room of its own
    torch.cuda.empty_cache()
    bare = peers.bare_model(*job, device, compiled=True)
    bare()
    epochs = {"ours": lambda: trainer.epoch(1, lambda: None), "bare": bare}
    speeds = {name: lambda e=epoch: 2 * BATCH * STEPS / cost_of(e).seconds for name, epoch in epochs.items()}
    ours, theirs = interleave(speeds, 2).values()
    print_table(
        ["Images", "Kept on the card", "Card's free MB", "Host's peak MB", "objectplay", "bare model"],
        [
            [
                f"{len(job[0].samples):,}",
                f"{trainer.images.capacity:,}",
                f"{free >> 20:,}",
                f"{host_mb:,.0f}",
                f"{statistics.median(ours):,.0f}",
                f"{statistics.median(theirs):,.0f} ({ratio(ours, theirs):.2f}×)",
            ]
        ],
    )


if __name__ == "__main__":
    main()
