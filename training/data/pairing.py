"""Pairing: which image is the positive of each anchor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from objectplay.core.errors import UserError
from objectplay.training.settings import Pairs, gap_seconds

# The field that a positive has in common with its anchor.
SHARED_FIELD = {"self": "key", "transform": "track", "object": "object", "class": "class"}


@dataclass(frozen=True)
class Partners:
    """Each image's possible positives: two spans of `order`, one before the image and one after."""

    order: np.ndarray
    before: np.ndarray
    count_before: np.ndarray
    after: np.ndarray
    count: np.ndarray

    @cached_property
    def paired(self) -> np.ndarray:
        """The images that have a partner."""
        return np.flatnonzero(self.count)

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """An epoch's anchors and positives. Those without a partner are replaced by resampled anchors."""
        anchors = random.permutation(len(self.count))
        unpaired = self.count[anchors] == 0
        anchors[unpaired] = random.choice(self.paired, unpaired.sum())
        return anchors, self.pick(anchors, random)

    def pick(self, anchors: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A positive for each of these anchors, which must all have a partner."""
        pick = random.integers(self.count[anchors])
        past = pick - self.count_before[anchors]
        return self.order[np.where(past < 0, self.before[anchors] + pick, self.after[anchors] + past)]


def partners_within(groups: np.ndarray, positions: np.ndarray, nearest: int, furthest: int) -> Partners:
    """The images of the same group whose position differs by `nearest` to `furthest`."""
    reach = int(positions.max()) + 1
    nearest, furthest = min(nearest, reach), min(furthest, reach)
    keys = groups * (2 * reach) + positions  # groups lie further apart than any gap can reach
    order = np.argsort(keys)
    line = keys[order]
    before, after = np.searchsorted(line, keys - furthest), np.searchsorted(line, keys + max(nearest, 1))
    count_before = np.searchsorted(line, keys - nearest, "right") - before
    count_after = np.searchsorted(line, keys + furthest, "right") - after
    return Partners(order, before, count_before, after, count_before + count_after)


def partners_of(groups: np.ndarray, steps: np.ndarray, pairs: Pairs) -> Partners:
    """`groups` numbers the images by the pairing's SHARED_FIELD, and `steps` places them in their tracks."""
    gap, everyone = pairs.gap_steps, np.arange(len(groups))
    if pairs.positive == "self" or gap == 0:
        return partners_within(groups, everyone, 0, 0)
    if gap is None:
        return partners_within(groups, everyone, 1, len(groups))
    return partners_within(groups, steps, gap if pairs.mode == "fixed" else 1, gap)


def find_partners(groups: np.ndarray, steps: np.ndarray, pairs: Pairs) -> Partners:
    """Likewise, but settings that leave every image without a partner are refused."""
    partners = partners_of(groups, steps, pairs)
    if len(partners.paired):
        return partners
    if len(np.unique(groups)) == len(groups):
        group = "object within one video" if pairs.positive == "transform" else pairs.positive
        raise UserError(
            f"No {group} has two training images at {pairs.fps} fps, so the largest "
            "usable gap is 0. Set pairs.positive to self, or use a higher rate."
        )
    last = np.zeros(groups.max() + 1, np.int64)
    np.maximum.at(last, groups, steps)
    largest = gap_seconds(int((last[groups] - steps).max()), pairs.fps)
    raise UserError(
        f"pairs.gap: no training image has a partner at a {pairs.mode} gap of {pairs.gap:g} s. "
        f"The largest usable gap is {largest:g} s."
    )
