"""The pretrain stage: train epoch by epoch, with a checkpoint after each, and write the run."""

import io
import math
import platform
import time
from importlib.metadata import version
from pathlib import Path

import torch

from common.console import progress, say
from common.errors import UserError
from common.files import digest, write_csv, write_json
from training import augment, checkpoint, hardware, ranks
from training.pair_picture import draw_pairs
from training.plan import Plan
from training.settings import Pretraining
from training.trainer import COMPILE_FROM_PIXELS, Trainer

FORMAT_VERSION = 1
HISTORY = ("loss", "accuracy", "spread", "views_per_second")
GPU_CHECKPOINT_SECONDS = 10  # a GPU's epoch can take less time than writing a checkpoint does


def pretrain(shards: Path, settings: Pretraining, out: Path, *, scratch: Path, live_history: Path) -> None:
    """Write the run to `out`, continuing from a checkpoint in `scratch`. Only the first rank uses either."""
    device = hardware.choose()
    with ranks.join(device) as group:
        trainer = Trainer(Plan(shards, settings, ranks=group.count), device, group)
        history = _train(trainer, scratch / "checkpoint.safetensors", live_history)
    if group.leads:
        _write_history(out / "history.csv", history)
        _write_run(out, trainer, settings)


def _train(trainer: Trainer, checkpoint_path: Path, live_history: Path) -> torch.Tensor:
    plan, leads = trainer.plan, trainer.ranks.leads
    epochs, steps = plan.settings.epochs, plan.steps_per_epoch
    history = torch.full((epochs, len(HISTORY)), math.nan, dtype=torch.float64)
    state = trainer.state() | {"history": history}
    identity = digest(plan.settings.model_dump(), plan.shards.digest)
    if leads:
        checkpoint.restore(checkpoint_path, state, identity)
    trainer.ranks.follow_leader(state.values(), trainer.hardware)
    first = int(history[:, 0].isfinite().sum())
    if leads:
        _announce(trainer, first, live_history)
        _write_history(live_history, history[:first])
    if trainer.hardware.is_gpu and (epochs - first) * trainer.pixels_per_epoch >= COMPILE_FROM_PIXELS:
        trainer.compile()

    saved_at = time.perf_counter()
    with progress("pretrain", epochs * steps, done=first * steps, show=leads) as advance:
        for epoch in range(first, epochs):
            started = time.perf_counter()
            loss, accuracy, spread = trainer.epoch(epoch, advance)
            seconds = time.perf_counter() - started
            if not math.isfinite(loss):
                raise UserError(f"The loss is not finite in epoch {epoch + 1}. Lower train.lr.")
            speed = steps * trainer.views_per_step / seconds
            history[epoch] = torch.tensor([loss, 100 * accuracy, spread, speed])
            advance(0, f"epoch {epoch + 1}/{epochs}, loss {loss:.3f}, {speed:,.0f} views/s")
            too_soon = trainer.hardware.is_gpu and time.perf_counter() - saved_at < GPU_CHECKPOINT_SECONDS
            if leads and (epoch + 1 == epochs or not too_soon):
                checkpoint.save(checkpoint_path, state, identity)
                _write_history(live_history, history[: epoch + 1])
                saved_at = time.perf_counter()
    return history


def _announce(trainer: Trainer, first: int, live_history: Path) -> None:
    plan, device = trainer.plan, trainer.hardware
    say(
        f"Training on {len(plan.samples):,} images, {plan.settings.epochs} epochs of {plan.steps_per_epoch} "
        f"steps, on {trainer.ranks.count} × {device.name} in {str(device.precision).removeprefix('torch.')}. "
        f"History: {live_history}"
    )
    if plan.unpaired_share:
        say(f"{plan.unpaired_share:.1%} of the anchors have no partner, and give way to draws from the rest.")
    if first:
        say(f"Continuing after epoch {first}.")


def _write_history(path: Path, history: torch.Tensor) -> None:
    rows = ([epoch, *(round(value, 5) for value in row)] for epoch, row in enumerate(history.tolist(), 1))
    write_csv(path, ["epoch", *HISTORY], rows)


def _write_run(out: Path, trainer: Trainer, settings: Pretraining) -> None:
    plan, network = trainer.plan, trainer.network
    weights = io.BytesIO()  # torch itself would not say that the disk is full
    torch.save(checkpoint.portable(network.get_submodule("encoder").state_dict()), weights)
    (out / "encoder.pt").write_bytes(weights.getbuffer())
    checkpoint.save(out / "head.safetensors", network.get_submodule("head").state_dict())
    draw_pairs(plan, out / "pairs.png")
    libraries = ("objectplay", "torch", "torchvision", "numpy", "pillow")
    about = {
        "format_version": FORMAT_VERSION,
        "architecture": "resnet18",
        "image_size": settings.image_size,
        "mean": augment.MEAN,
        "std": augment.STD,
        "settings": settings.model_dump(by_alias=True),
        "train_images": len(plan.samples),
        "train_steps": settings.epochs * plan.steps_per_epoch,
        "batch_size": plan.batch_size,
        "unpaired_share": plan.unpaired_share,
        "hardware": {
            "device": trainer.hardware.name,
            "precision": str(trainer.hardware.precision),
            "ranks": trainer.ranks.count,
            "threads": torch.get_num_threads(),
        },
        "versions": {"python": platform.python_version()} | {name: version(name) for name in libraries},
        "shards_digest": plan.shards.digest,
        "classes": plan.shards.index["classes"],
        "train_objects": plan.samples.names("object"),
        "train_videos": plan.samples.names("video"),
        "train_video_contents": sorted(set(plan.samples.video_contents().values())),
    }
    write_json(out / "run.json", about)
