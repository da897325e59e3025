"""From features to objects: whitening, each object's mean, and the threshold for "none of mine"."""

from dataclasses import dataclass

import numpy as np

SHRINKAGE = 1.0  # added to each variance within objects, in units of their mean
FALSE_ACCEPTS = 0.05  # the share of other objects' images that the threshold is meant to let through


@dataclass(frozen=True)
class Gallery:
    """A score is the cosine between an image's whitened features and an object's mean."""

    whitening: np.ndarray  # features × features; it damps what varies among the views of one object
    means: np.ndarray  # objects × features, of length 1

    def whitened(self, features: np.ndarray) -> np.ndarray:
        return _unit(features @ self.whitening)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Images × objects."""
        return self.whitened(features) @ self.means.T


def fit_gallery(features: np.ndarray, objects: np.ndarray) -> Gallery:
    """`objects` numbers each row's object, from 0 and without a gap."""
    features = _unit(features)
    residuals = features - _means(features, objects)[objects]
    variances, directions = np.linalg.eigh(residuals.T @ residuals)
    relative = variances.clip(min=0) / max(variances.mean(), 1e-12)
    whitening = (directions / np.sqrt(relative + SHRINKAGE)).astype(np.float32)
    return Gallery(whitening, _unit(_means(_unit(features @ whitening), objects)))


def rival_scores(scores: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """The scores without each image's own object: what it would get if that object were unknown."""
    return np.where(np.arange(scores.shape[1]) == objects[:, None], -1, scores)


def choose_threshold(scores: np.ndarray, objects: np.ndarray) -> float:
    """From the scores of the gallery's own images. Each object in turn stands in for an unknown one."""
    return round(float(np.quantile(rival_scores(scores, objects).max(axis=1), 1 - FALSE_ACCEPTS)), 4)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)


def _means(features: np.ndarray, objects: np.ndarray) -> np.ndarray:
    counts = np.bincount(objects)
    sums = np.add.reduceat(features[np.argsort(objects, kind="stable")], counts.cumsum() - counts)
    return sums / counts[:, None].astype(np.float32)
