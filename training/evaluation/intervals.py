"""Uncertainty from the choice of test objects. Whole objects are resampled, as their frames are alike."""

import numpy as np

RESAMPLES = 10_000


def interval(scores: np.ndarray, images: np.ndarray) -> tuple[float, float]:
    """The 95% bootstrap interval of the mean over images, from each object's score and number of images.

    For a paired comparison, pass each object's difference between the two settings.
    """
    random = np.random.default_rng(0)
    at_once = max(1, 1_000_000 // len(scores))
    counts = np.diff([*range(0, RESAMPLES, at_once), RESAMPLES])
    drawn = (random.integers(len(scores), size=(count, len(scores))) for count in counts)
    means = np.concatenate(
        [(scores * images)[objects].sum(axis=1) / images[objects].sum(axis=1) for objects in drawn]
    )
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def wilson_interval(top1: float, images: int) -> tuple[float, float]:
    """The 95% interval of a per cent, for images that are independent of one another."""
    share, spread = top1 / 100, 1.959964**2 / images
    reach = (spread * share * (1 - share) + spread**2 / 4) ** 0.5
    return 100 * (share + spread / 2 - reach) / (1 + spread), 100 * (share + spread / 2 + reach) / (
        1 + spread
    )
