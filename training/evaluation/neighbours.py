"""Measures from the cosine similarity of features: kNN, and similarity against time gap."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from objectplay.training.data.pairing import partners_within

K, TEMPERATURE = 20, 0.07
MAX_GAP_SECONDS = 20


def knn(known: Tensor, labels: Tensor, classes: int, queries: Tensor) -> Tensor:
    """Each query's class, by a vote of its K nearest known features, weighted by similarity."""
    known = F.normalize(known, dim=1)
    predictions = []
    for part in F.normalize(queries, dim=1).split(256):
        similarity, nearest = (part @ known.T).topk(min(K, len(known)))
        votes = part.new_zeros(len(part), classes)
        predictions.append(votes.scatter_add_(1, labels[nearest], (similarity / TEMPERATURE).exp()).argmax(1))
    return torch.cat(predictions)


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
