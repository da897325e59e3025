"""From features to objects: whitening, each object's mean, and the threshold for "none of mine"."""

from dataclasses import dataclass

import numpy as np

SHRINKAGE = 1.0  # added to each variance within objects, in units of their mean
FALSE_ACCEPTS = 0.05  # the share of other objects' images that the threshold is meant to let through
FALSE_REJECTS, ENOUGH = 0.1, 0.79  # things unlike any object were seen to score below that


@dataclass(frozen=True)
class Gallery:
    """A score is the cosine between an image's whitened features and an object's mean."""

    whitening: np.ndarray  # features × features; it damps what varies among the views of one object
    means: np.ndarray  # objects × features, of length 1

    def whitened(self, features: np.ndarray) -> np.ndarray:
        # Not by @, whose idle threads would slow the encoder's.
        return _unit(np.einsum("ij,jk", features, self.whitening))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Images × objects."""
        return np.einsum("ij,kj", self.whitened(features), self.means)


def fit_gallery(features: np.ndarray, objects: np.ndarray, count: int) -> Gallery:
    """`objects` numbers each row's object, from 0 to below `count`. One without a row always scores 0."""
    features = _unit(features)
    residuals = features - _means(features, objects, count)[objects]
    variances, directions = np.linalg.eigh(residuals.T @ residuals)
    relative = variances.clip(min=0) / max(variances.mean(), 1e-12)
    whitening = (directions / np.sqrt(relative + SHRINKAGE)).astype(np.float32)
    return Gallery(whitening, _unit(_means(_unit(features @ whitening), objects, count)))


def rival_scores(scores: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """The scores without each image's own object: what it would get if that object were unknown."""
    return np.where(np.arange(scores.shape[1]) == objects[:, None], -1, scores)


def choose_threshold(scores: np.ndarray, objects: np.ndarray) -> float:
    """From the scores of images that the gallery lacked. Each object in turn stands in for an unknown one.

    Training has pushed the objects apart, so a few unlike ones give too low a threshold. So it is raised
    towards ENOUGH, as far as that rejects no more than FALSE_REJECTS of the objects' own images.
    """
    by_rivals = np.quantile(rival_scores(scores, objects).max(axis=1), 1 - FALSE_ACCEPTS)
    by_own = np.quantile(scores[np.arange(len(objects)), objects], FALSE_REJECTS)
    return round(float(max(by_rivals, min(by_own, ENOUGH))), 4)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)


def _means(features: np.ndarray, objects: np.ndarray, count: int) -> np.ndarray:
    own = by_object(objects, count)
    return np.stack([features[rows].sum(axis=0) / max(1, len(rows)) for rows in own])


def by_object(objects: np.ndarray, count: int = 0) -> list[np.ndarray]:
    """The places of each object's rows, in order."""
    return np.split(np.argsort(objects, kind="stable"), np.bincount(objects, minlength=count).cumsum()[:-1])
