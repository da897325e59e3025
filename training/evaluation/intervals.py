"""Uncertainty from the choice of test objects. Whole objects are resampled, as their frames are alike."""

import numpy as np

RESAMPLES = 10_000


def interval(scores: np.ndarray, images: np.ndarray) -> tuple[float, float]:
    """The 95% bootstrap interval of the mean over images, from each object's score and number of images.

    For a paired comparison, pass each object's difference between the two settings.
    """
    random = np.random.default_rng(0)
    drawn = (random.integers(len(scores), size=len(scores)) for _ in range(RESAMPLES))
    means = [scores[objects] @ images[objects] / images[objects].sum() for objects in drawn]
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
