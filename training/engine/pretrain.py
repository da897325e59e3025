"""The pretrain stage: train epoch by epoch, with a checkpoint after each, and write the run."""

import io
import math
import time
from collections.abc import Callable
from pathlib import Path

import torch

from objectplay.core.console import progress, say
from objectplay.core.errors import UserError
from objectplay.core.files import digest
from objectplay.training.backbones.start import Start
from objectplay.training.data.batches import Batches
from objectplay.training.data.shards import Shards
from objectplay.training.engine.checkpoint import Checkpoint, portable, save_tensors
from objectplay.training.engine.history import History
from objectplay.training.engine.live_taps import whole_state
from objectplay.training.engine.monitor import Monitor
from objectplay.training.engine.pair_picture import draw_pairs
from objectplay.training.engine.ranks import Ranks, process_group
from objectplay.training.engine.record import describe_run
from objectplay.training.engine.trainer import Trainer
from objectplay.training.hardware import Hardware, choose_hardware
from objectplay.training.methods.method import Method
from objectplay.training.settings import Pretraining

GPU_CHECKPOINT_SECONDS = 10  # a GPU's epoch can take less time than writing a checkpoint does


def pretrain(
    shards: Shards,
    start: Start,
    settings: Pretraining,
    out: Path,
    *,
    cache: Path,
    live_history: Path,
    on_history: Callable[[Path], None] = lambda path: None,
) -> None:
    """Write the run to `out`, continuing from a checkpoint in `cache`. Only the main rank uses either.

    It calls `on_history` whenever it has written `live_history`.
    """
    hardware = choose_hardware()
    with process_group(hardware) as ranks:
        batches = Batches(shards, settings, ranks=ranks.count)
        trainer, steps = Trainer(batches, start, settings, hardware, ranks), batches.per_epoch
        history = History(
            [trainer.learning_rate(epoch * steps + steps // 2) for epoch in range(settings.epochs)]
        )
        monitor = Monitor(
            batches, settings.epochs, start.architecture.image_size, trainer.augmenter, hardware
        )
        state = trainer.state() | {"history": history.tensor, "knn_top1": history.knn_top1}
        # Without what older releases lacked, so that their checkpoints continue.
        identity = digest(
            settings.canonical().model_dump(exclude_defaults=True), shards.digest + start.digest
        )
        checkpoint = Checkpoint(cache / "checkpoint.safetensors", state, identity, optional=("knn_top1",))

        def save() -> None:
            if ranks.is_main:
                checkpoint.save()
                history.write(live_history)
                on_history(live_history)

        if ranks.is_main:
            checkpoint.restore()
            if start.architecture.image_size != settings.image_size:
                say(f"{start.architecture.name} takes images of {start.architecture.image_size} px.")
            _announce(batches, settings.epochs, hardware, ranks, len(history), live_history)
            if monitor.is_possible and monitor.are_trained_on and settings.epochs:
                say("knn_top1 in the history is of objects that are trained on; `validate` holds them out.")
            history.write(live_history)
            on_history(live_history)
        ranks.broadcast(state.values(), hardware)
        trainer.compile_if_it_pays(settings.epochs - len(history))

        saved_at = time.perf_counter()
        with progress(
            "pretrain", settings.epochs * steps, done=len(history) * steps, show=ranks.is_main
        ) as advance:
            for epoch in range(len(history), settings.epochs):
                result = trainer.epoch(epoch, advance)
                if not math.isfinite(result.loss):
                    raise UserError(f"The loss is not finite in epoch {epoch + 1}. Lower train.lr.")
                is_due = ranks.is_main and monitor.is_due(epoch + 1)
                history.append(result, monitor.top1(trainer.method.encoder) if is_due else math.nan)
                speed = f"{result.views_per_second:,.0f} views/s"
                advance(0, f"epoch {epoch + 1}/{settings.epochs}, loss {result.loss:.3f}, {speed}")
                too_soon = hardware.is_gpu and time.perf_counter() - saved_at < GPU_CHECKPOINT_SECONDS
                if epoch + 1 == settings.epochs or not too_soon:
                    save()
                    saved_at = time.perf_counter()
    if ranks.is_main:
        history.write(out / "history.csv")
        _write_weights(trainer.method, out)
        draw_pairs(
            batches, settings.augment, start.architecture.image_size, settings.train.seed, out / "pairs.png"
        )
        describe_run(shards, batches, start, settings, hardware, ranks).write(out / "run.json")


def _announce(
    batches: Batches, epochs: int, hardware: Hardware, ranks: Ranks, done: int, history: Path
) -> None:
    say(
        f"Training on {len(batches.samples):,} images, {epochs} epochs of {batches.per_epoch} steps, on "
        f"{ranks.count} × {hardware.name} in {str(hardware.precision).removeprefix('torch.')}. "
        f"History: {history}"
    )
    if share := batches.sampler.unpaired_share:
        say(f"{share:.1%} of the anchors have no partner, and give way to draws from the rest.")
    if done:
        say(f"Continuing after epoch {done}.")


def _write_weights(method: Method, out: Path) -> None:
    weights = io.BytesIO()  # torch itself would not say that the disk is full
    torch.save(portable(whole_state(method.encoder)), weights)
    (out / "encoder.pt").write_bytes(weights.getbuffer())
    save_tensors(out / "head.safetensors", method.head.state_dict())
