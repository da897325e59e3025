"""Which images each step of a run trains on. Needs no torch."""

import math

import numpy as np

from objectplay.core.errors import UserError
from objectplay.training.data.sampler import PairSampler
from objectplay.training.data.shards import Shards
from objectplay.training.data.validation import training_samples
from objectplay.training.settings import Pretraining


class Batches:
    """A run's training samples, in global batches. Settings that the shards cannot serve are refused here."""

    def __init__(self, shards: Shards, settings: Pretraining, *, ranks: int = 1) -> None:
        settings = settings.canonical()
        if settings.train.supervised and not shards.has_classes:
            raise UserError(f"train.method: {shards.folder} has no classes to learn. Use simclr.")
        self.samples, _ = training_samples(
            shards, settings.subset, settings.train.seed, validate=settings.validation
        )
        self.sampler = PairSampler(self.samples, settings.pairs, settings.train.seed)
        count, wanted = len(self.samples), settings.train.batch_size
        if wanted % ranks:
            raise UserError(
                f"train.batch_size is the global batch, so {wanted} must divide among {ranks} ranks."
            )
        self.size = min(wanted, count // ranks * ranks)
        if self.size < 2:
            raise UserError(f"{count} training images are too few for {ranks} ranks. Use fewer devices.")
        self.per_epoch = math.ceil(count / self.size)
        supervised = settings.train.supervised
        self.views = 1 if supervised else 2  # of each anchor
        self.labels = self.samples["class_id"] if supervised else self.sampler.groups  # for the loss
        self.classes = len(shards.index["classes"])

    def of_epoch(self, epoch: int) -> np.ndarray:
        """Steps × batch × views, as places in `samples`. The epoch's first pairs fill up its last batch."""
        pairs = np.column_stack(self.sampler.draw(epoch)[: self.views])
        return np.resize(pairs, (self.per_epoch, self.size, self.views))
