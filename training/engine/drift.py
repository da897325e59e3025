"""Keeping fine-tuned weights near their start, by projection (Gouk et al. 2021)."""

from collections.abc import Iterable

import torch
from torch import Tensor


class DriftLimit:
    """Holds each tensor within a distance of its first value, as a share of that value's norm.

    The share means the same for any backbone, optimiser, learning rate and number of epochs.
    """

    def __init__(self, weights: Iterable[Tensor], share: float) -> None:
        self._weights = [tensor.detach() for tensor in weights]
        self._starts = [tensor.clone() for tensor in self._weights]
        self._limits = share * torch.stack([start.norm() for start in self._starts])

    def apply(self) -> None:
        pairs = list(zip(self._weights, self._starts, strict=True))
        distances = torch.stack([tensor.dist(start) for tensor, start in pairs])
        excess = (distances - self._limits).clamp(min=0) / distances.clamp(min=1e-30)
        for (tensor, start), share in zip(pairs, excess.unbind(), strict=True):
            tensor.lerp_(start, share)
