"""The cosine similarity of features against the time between two frames."""

from collections.abc import Iterator

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from objectplay.training.data.pairing import partners_within

MAX_GAP_SECONDS = 20


def similarity_by_gap(
    features: Tensor, tracks: np.ndarray, steps: np.ndarray, motions: np.ndarray, rate: int
) -> Iterator[tuple[str, float, int, float]]:
    """Motion, gap in seconds, number of pairs and their mean cosine, for frames of one track.

    The features are centred first, so that 0 is the similarity of two unrelated images.
    """
    directions = F.normalize(features - features.mean(0), dim=1).cpu().numpy()
    for gap in range(min(MAX_GAP_SECONDS * rate, steps.max()) + 1):
        partners = partners_within(tracks, steps, gap, gap)
        later = np.flatnonzero(partners.count_before)
        cosines = np.einsum("ij,ij->i", directions[later], directions[partners.order[partners.before[later]]])
        for motion in sorted(set(motions[later])):
            chosen = cosines[motions[later] == motion]
            yield motion, round(gap / rate, 4), len(chosen), round(float(chosen.mean()), 5)
