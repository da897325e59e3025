"""Describing a finished run, with all the objects that its weights have seen."""

import platform
import sys
from importlib.metadata import version

import torch

from objectplay.training.backbones.start import Start
from objectplay.training.data.batches import Batches
from objectplay.training.data.shards import Shards
from objectplay.training.engine.ranks import Ranks
from objectplay.training.hardware import Hardware
from objectplay.training.run_record import HardwareRecord, RunRecord
from objectplay.training.settings import Pretraining


def describe_run(
    shards: Shards, batches: Batches, start: Start, settings: Pretraining, hardware: Hardware, ranks: Ranks
) -> RunRecord:
    architecture, samples = start.architecture, batches.samples
    libraries = ["objectplay", "torch", "torchvision", "numpy", "pillow"]
    libraries += ["timm"] if "timm" in sys.modules else []
    objects, videos = set(samples.names("object")), set(samples.names("video"))
    contents, by_name = set(samples.video_contents().values()), set[str]()
    if parent := start.parent:
        by_name.update([] if contents else videos)
        objects.update(parent.train_objects)
        videos.update(parent.train_videos)
        contents.update(parent.train_video_contents)
        if set(parent.classes) & set(shards.index["classes"]):  # else they are plainly of another data set
            by_name.update(parent.unidentified_videos)
    return RunRecord(
        architecture=architecture.name,
        arguments=architecture.arguments,
        image_size=architecture.image_size,
        mean=architecture.mean,
        std=architecture.std,
        settings=settings,
        train_images=len(samples),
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
        shards_digest=shards.digest,
        classes=shards.index["classes"],
        train_objects=sorted(objects),
        train_videos=sorted(videos),
        train_video_contents=sorted(contents),
        videos_known_only_by_name=sorted(by_name),
        start_digest=start.digest,
    )
