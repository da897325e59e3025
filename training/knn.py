"""Nearest neighbours by the cosine similarity of features."""

import torch
import torch.nn.functional as F
from torch import Tensor

K, TEMPERATURE = 20, 0.07
QUERIES_AT_ONCE = 256


def nearest(gallery: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each query, the similarities and places of so many gallery features, the nearest first."""
    gallery = F.normalize(gallery, dim=1)
    parts = F.normalize(queries, dim=1).split(QUERIES_AT_ONCE)
    similarities, places = zip(
        *((part @ gallery.T).topk(min(count, len(gallery))) for part in parts), strict=True
    )
    return torch.cat(similarities), torch.cat(places)


def knn(gallery: Tensor, labels: Tensor, classes: int, queries: Tensor) -> Tensor:
    """Each query's class, by a vote of its K nearest gallery features, weighted by similarity."""
    similarities, places = nearest(gallery, queries, K)
    votes = queries.new_zeros(len(queries), classes)
    return votes.scatter_add_(1, labels[places], (similarities / TEMPERATURE).exp()).argmax(1)


def nearest_of_other_group(features: Tensor, groups: Tensor) -> Tensor:
    """For each feature, the place of the nearest one in any other group."""
    features = F.normalize(features, dim=1)
    parts = zip(features.split(QUERIES_AT_ONCE), groups.split(QUERIES_AT_ONCE), strict=True)
    return torch.cat(
        [(part @ features.T).masked_fill_(own[:, None] == groups, -2).argmax(1) for part, own in parts]
    )
