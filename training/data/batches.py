"""Which pairs each epoch draws, and which images each step trains on. Needs no torch."""

import math

import numpy as np

from objectplay.core.errors import UserError
from objectplay.training.data.pairing import SHARED_FIELD, find_partners
from objectplay.training.data.shards import Samples, Shards
from objectplay.training.data.subset import training_samples
from objectplay.training.settings import Pairs, Pretraining

LEAST_OBJECTS = 30  # fewer get more images each, as learning to ignore a background takes as long
MOST_DRAWS = 8  # of an image in an epoch, on average, so that a few photographs are not learnt by heart


class PairSampler:
    """The pairs depend on the samples, the settings, the seed and the epoch, and on nothing else."""

    def __init__(self, samples: Samples, pairs: Pairs, seed: int, per_object: int = 0) -> None:
        """An epoch has each image as an anchor once, or else about `per_object` anchors of each object."""
        pairs, self._seed = pairs.canonical(), seed
        if pairs.positive == "class" and not samples.shards.has_classes:
            raise UserError(f"pairs.positive: {samples.shards.folder} has no classes to pair by.")
        self.groups = samples.codes(SHARED_FIELD[pairs.positive])  # a pair never spans two groups
        self._partners = find_partners(self.groups, samples["step"], pairs)
        self.unpaired_share = 1 - len(self._partners.paired) / len(samples)
        self.count, self._chances = len(samples), None  # of an epoch's anchors
        if per_object:
            objects = samples.codes("object")[self._partners.paired]
            count = len(np.unique(objects))
            self.count = min(per_object * max(count, LEAST_OBJECTS), MOST_DRAWS * len(objects))
            self._chances = 1 / (np.bincount(objects)[objects] * count)

    def draw(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """The anchors and positives of an epoch, from 0, as places among the samples."""
        random = np.random.default_rng([self._seed, epoch])
        if self._chances is None:
            return self._partners.draw(random)
        anchors = random.choice(self._partners.paired, self.count, p=self._chances)
        return anchors, self._partners.pick(anchors, random)


class Batches:
    """A run's training samples, in global batches. Settings that the shards cannot serve are refused here."""

    def __init__(self, shards: Shards, settings: Pretraining, *, ranks: int = 1) -> None:
        settings = settings.canonical()
        train = settings.train
        if train.labels == "class" and not shards.has_classes:
            raise UserError(f"train.method: {shards.folder} has no classes to learn. Use simclr.")
        self.samples, _ = training_samples(shards, settings.subset, train.seed, validate=settings.validation)
        self.sampler = PairSampler(self.samples, settings.pairs, train.seed, train.images_per_object)
        count, wanted = self.sampler.count, train.batch_size
        if wanted % ranks:
            raise UserError(
                f"train.batch_size is the global batch, so {wanted} must divide among {ranks} ranks."
            )
        self.size = min(wanted, count // ranks * ranks)
        if self.size < 2:
            raise UserError(f"{count} training images are too few for {ranks} ranks. Use fewer devices.")
        self.per_epoch = math.ceil(count / self.size)
        self.views = 1 if train.supervised else 2  # of each anchor
        self.labels, self.classes = self.sampler.groups, len(shards.index["classes"])  # for the loss
        if train.labels == "class":
            self.labels = self.samples["class_id"]
        elif train.labels == "object":
            names, self.labels = np.unique(self.samples["object"], return_inverse=True)
            self.classes = len(names)

    def of_epoch(self, epoch: int) -> np.ndarray:
        """Steps × batch × views, as places in `samples`. The epoch's first pairs fill up its last batch."""
        pairs = np.column_stack(self.sampler.draw(epoch)[: self.views])
        return np.resize(pairs, (self.per_epoch, self.size, self.views))
