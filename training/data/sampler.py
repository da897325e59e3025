"""Drawing each epoch's pairs from a set of samples."""

import numpy as np

from objectplay.core.errors import UserError
from objectplay.training.data.pairing import SHARED_FIELD, find_partners
from objectplay.training.data.shards import Samples
from objectplay.training.settings import Pairs


class PairSampler:
    """The pairs depend on the samples, the settings, the seed and the epoch, and on nothing else."""

    def __init__(self, samples: Samples, pairs: Pairs, seed: int) -> None:
        pairs, self._seed = pairs.canonical(), seed
        if pairs.positive == "class" and not samples.shards.has_classes:
            raise UserError(f"pairs.positive: {samples.shards.folder} has no classes to pair by.")
        self.groups = samples.codes(SHARED_FIELD[pairs.positive])  # a pair never spans two groups
        self._partners = find_partners(self.groups, samples["step"], pairs)
        self.unpaired_share = 1 - len(self._partners.paired) / len(samples)

    def draw(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """The anchors and positives of an epoch, from 0, as places among the samples."""
        return self._partners.draw(np.random.default_rng([self._seed, epoch]))
