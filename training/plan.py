"""What a run trains on: its images, and each epoch's pairs. Needs no torch."""

import math
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from common.errors import UserError
from training.pairing import SHARED_FIELD, find_partners
from training.settings import Pretraining
from training.shards import Samples, Shards


def validation_objects(samples: Samples) -> set[str]:
    """The last ninth of each class's objects, and at least one, as long as one is left to train on."""
    by_class = defaultdict(set)
    for class_name, name in zip(samples["class"], samples["object"], strict=True):
        by_class[class_name].add(name)
    held_out: set[str] = set()
    for objects in by_class.values():
        in_order = sorted(objects, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))
        held_out.update(in_order[-max(1, len(objects) // 9) :] if len(objects) > 1 else [])
    if not held_out:
        raise UserError("validate: no class has two training objects, so none can be held out.")
    return held_out


def training_samples(shards: Shards, *, validate: bool) -> tuple[Samples, set[str]]:
    """The samples to train on, and the training objects that are held out."""
    samples = shards.samples("train")
    if len(samples) < 2:
        raise UserError(f"{shards.folder} has {len(samples)} training images. Training needs at least two.")
    if not validate:
        return samples, set()
    held_out = validation_objects(samples)
    return samples.where("object", set(samples.names("object")) - held_out), held_out


class Plan:
    def __init__(self, shards: Path, settings: Pretraining, *, ranks: int = 1) -> None:
        self.settings = settings = settings.plainest()
        self.shards = Shards(shards, settings.pairs.fps)
        self.samples, _ = training_samples(self.shards, validate=settings.validation)
        self.groups = self.samples.codes(SHARED_FIELD[settings.pairs.positive])
        self.partners = find_partners(self.groups, self.samples["step"], settings.pairs)
        count, wanted = len(self.samples), settings.train.batch_size
        if wanted % ranks:
            raise UserError(
                f"train.batch_size is the global batch, so {wanted} must divide among {ranks} ranks."
            )
        self.batch_size = min(wanted, count // ranks * ranks)
        if self.batch_size < 2:
            raise UserError(f"{count} training images are too few for {ranks} ranks. Use fewer devices.")
        self.steps_per_epoch = math.ceil(count / self.batch_size)
        self.unpaired_share = 1 - len(self.partners.paired) / count

    def pairs(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """The anchors and positives of an epoch, from 0, as places in `samples`."""
        return self.partners.draw(np.random.default_rng([self.settings.train.seed, epoch]))

    def batches(self, epoch: int) -> np.ndarray:
        """Steps × batch × views. The last batch is filled up with the epoch's first pairs."""
        views = 2 if self.settings.train.method == "simclr" else 1
        pairs = np.column_stack(self.pairs(epoch)[:views])
        return np.resize(pairs, (self.steps_per_epoch, self.batch_size, views))
