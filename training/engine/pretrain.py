"""The pretrain stage: train epoch by epoch, with a checkpoint after each, and write the run."""

import math
import platform
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import torch

from objectplay.core.cache import Cache
from objectplay.core.console import progress, say
from objectplay.core.errors import UserError
from objectplay.training.backbones.backbone import Backbone
from objectplay.training.data.batches import Batches
from objectplay.training.data.shards import Samples, Shards
from objectplay.training.data.subset import training_samples
from objectplay.training.engine.checkpoint import restore_checkpoint, save_checkpoint, save_weights
from objectplay.training.engine.history import History
from objectplay.training.engine.monitor import Monitor
from objectplay.training.engine.pair_picture import draw_pairs
from objectplay.training.engine.ranks import Ranks, process_group
from objectplay.training.engine.trainer import Trainer
from objectplay.training.hardware import Hardware, choose_hardware
from objectplay.training.leaks import refuse_seen_objects
from objectplay.training.run_record import HardwareRecord, RunRecord, run_identity
from objectplay.training.settings import RESNET18, Pretraining

GPU_CHECKPOINT_SECONDS = 10  # a GPU's epoch can take less time than writing a checkpoint does


class Saving(NamedTuple):
    """Where the main rank writes."""

    out: Path
    checkpoints: Cache
    on_history: Callable[[], None] = lambda: None  # called whenever `out` has a new history.csv


def pretrain(shards: Shards, backbone: Backbone, settings: Pretraining, saving: Saving | None) -> None:
    """Write the run, continuing from its checkpoint. Only the main rank has `saving`."""
    if backbone.parent:
        _, held_out = training_samples(
            shards, settings.subset, settings.train.seed, validate=settings.validation
        )
        test = shards.samples("train").where("object", held_out) if held_out else shards.samples("test")
        remedy = "Start from other weights, or use the split that those were trained with."
        refuse_seen_objects(test, backbone.parent, f"model.weights: {settings.model.weights}", remedy)
    hardware = choose_hardware()
    if backbone.architecture.name != RESNET18:
        hardware = hardware.for_training(backbone.architecture.build())
    with process_group(hardware) as ranks:
        batches = Batches(shards, settings, ranks=ranks.count)
        trainer, steps = Trainer(batches, backbone, settings, hardware, ranks), batches.per_epoch
        history = History(
            [trainer.learning_rate(epoch * steps + steps // 2) for epoch in range(settings.epochs)]
        )
        monitor = Monitor(
            batches, settings.epochs, backbone.architecture.image_size, trainer.augmenter, hardware
        )
        state = trainer.state() | {"history": history.tensor, "knn_top1": history.knn_top1}
        identity = run_identity(settings, backbone.digest, shards.identity)
        if saving:
            restore_checkpoint(state, saving.checkpoints, identity)
            if backbone.architecture.image_size != settings.image_size:
                say(f"{backbone.architecture.name} takes images of {backbone.architecture.image_size} px.")
            _announce(batches, settings.epochs, hardware, ranks, len(history))
            if monitor.is_possible and monitor.are_trained_on and settings.epochs:
                say("knn_top1 in the history is of objects that are trained on; `validate` holds them out.")
            history.write(saving.out / "history.csv")
            saving.on_history()
        ranks.broadcast(state.values(), hardware)
        trainer.compile_if_it_pays(settings.epochs - len(history))

        saved_at = time.perf_counter()
        with progress(
            "pretrain" if ranks.is_main else "", settings.epochs * steps, done=len(history) * steps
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
                if saving and (epoch + 1 == settings.epochs or not too_soon):
                    save_checkpoint(state, saving.checkpoints, identity)
                    history.write(saving.out / "history.csv")
                    saving.on_history()
                    saved_at = time.perf_counter()
    if saving:
        out, size = saving.out, backbone.architecture.image_size
        history.write(out / "history.csv")
        trainer.finish()
        save_weights(trainer.method, out)
        draw_pairs(batches, settings.augment, size, settings.train.seed, out / "pairs.png")
        describe_run(batches, backbone, settings, hardware, ranks).write(out / "run.json")


def _announce(batches: Batches, epochs: int, hardware: Hardware, ranks: Ranks, done: int) -> None:
    if not epochs:
        say("With 0 epochs nothing is trained: the encoder is saved with its initial weights.")
        return
    say(
        f"Training on {len(batches.samples):,} images, {epochs} epochs of {batches.per_epoch} steps, on "
        f"{ranks.count} × {hardware.name} in {str(hardware.precision).removeprefix('torch.')}."
    )
    if share := batches.sampler.unpaired_share:
        say(f"{share:.1%} of the anchors have no partner, and are replaced by resampled anchors.")
    if done:
        say(f"Continuing after epoch {done}.")


def describe_run(
    batches: Batches, backbone: Backbone, settings: Pretraining, hardware: Hardware, ranks: Ranks
) -> RunRecord:
    """With all the objects that its weights have seen."""
    architecture, shards = backbone.architecture, batches.samples.shards
    samples = batches.samples if settings.epochs else batches.samples.where("split", [])  # those seen
    libraries = ["objectplay", "torch", "torchvision", "numpy", "pillow"]
    libraries += ["timm"] if "timm" in sys.modules else []
    objects, videos = set(samples.names("object")), set(samples.names("video"))
    contents, by_name = set(samples.video_contents().values()), set[str]()
    unseen_from = dict.fromkeys(contents, math.inf) | _stretches(shards.samples("test"), contents)
    if (parent := backbone.parent) and not parent.has_seen_nothing:
        by_name.update([] if contents else videos)
        objects.update(parent.train_objects)
        videos.update(parent.train_videos)
        contents.update(parent.train_video_contents)
        for content, frame in parent.first_unseen_frames().items():
            unseen_from[content] = max(frame, unseen_from.get(content, 0))
        if set(parent.classes) & set(shards.index["classes"]):  # else they are plainly of another data set
            by_name.update(parent.unidentified_videos)
    return RunRecord(
        **architecture.model_dump(),
        settings=settings,
        train_images=len(batches.samples),
        train_steps=settings.epochs * batches.per_epoch,
        batch_size=batches.size,
        unpaired_share=batches.sampler.unpaired_share,
        hardware=HardwareRecord(
            device=hardware.name,
            precision=str(hardware.precision),
            ranks=ranks.count,
            threads=torch.get_num_threads(),
        ),
        versions={"python": platform.python_version()} | {name: version(name) for name in libraries},
        shards_digest=shards.identity,
        classes=shards.index["classes"],
        train_objects=sorted(objects),
        train_videos=sorted(videos),
        train_video_contents=sorted(contents),
        videos_known_only_by_name=sorted(by_name),
        held_out_from={
            content: int(frame) for content, frame in sorted(unseen_from.items()) if frame < math.inf
        },
        start_digest=backbone.digest,
    )


def _stretches(test: Samples, trained_on: set[str]) -> dict[str, float]:
    """The first test frame of each video that is in both splits, by its content."""
    contents, firsts = test.video_contents(), dict[str, float]()
    for video, frame in zip(test["video"], test["frame"].tolist(), strict=True):
        if (content := contents.get(video)) in trained_on:
            firsts[content] = min(frame, firsts.get(content, frame))
    return firsts
