"""A cosine softmax over the objects: each view must be nearest to a learnt direction for its own object."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from objectplay.training.methods.method import Loss, Method, Widths, cross_entropy
from objectplay.training.settings import Train


class CosineSoftmax(Method):
    def __init__(self, encoder: nn.Module, settings: Train, widths: Widths) -> None:
        super().__init__(encoder, settings, widths)
        self.head: nn.Linear = nn.Linear(widths.features, widths.classes, bias=False)

    @torch.no_grad()
    def before_training(self, mean_features: Callable[[], Tensor]) -> None:
        """Random directions would pull a pretrained encoder away from what it knows."""
        means = mean_features()
        self.head.weight.copy_(torch.where(means.any(1, keepdim=True), means, self.head.weight))

    def project(self, features: Tensor, views: Tensor) -> Tensor:
        return F.linear(F.normalize(features), F.normalize(self.head.weight))

    def loss(self, outputs: Tensor, labels: Tensor) -> Loss:
        return cross_entropy(outputs / self.settings.temperature, labels)
