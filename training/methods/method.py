"""What the trainer needs of a method, and the heads and losses that methods share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from objectplay.training.settings import Train


class Widths(NamedTuple):
    features: int  # that the encoder gives
    classes: int  # in the shards; or their objects, for a method that learns those


class Loss(NamedTuple):
    value: Tensor
    accuracy: Tensor  # the share of views, from 0 to 1, that the method gets right


class Method(nn.Module, ABC):
    """An encoder, the head that trains it, and their loss.

    A step is recorded as a CUDA graph, so none of these functions may read a tensor's value on the host.
    """

    head: nn.Module

    def __init__(self, encoder: nn.Module, settings: Train, widths: Widths) -> None:
        super().__init__()
        self.encoder, self.settings = encoder, settings

    def forward(self, views: Tensor) -> Tensor:
        return self.project(self.encoder(views), views)

    def project(self, features: Tensor, views: Tensor) -> Tensor:
        """A row of outputs for each of this rank's views. It runs in the hardware's precision."""
        return self.head(features)

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor) -> Loss:
        """The loss of all ranks' outputs, which come in fp32.

        A supervised method gets one view of each image, labelled by its class or object. For any other,
        views 2i and 2i + 1 are a pair, and have the same label where the pairing could have matched them.
        """

    def before_training(self, mean_features: Callable[[], Tensor]) -> None:
        """`mean_features` gives the direction of the encoder's mean feature for each label, at some cost."""

    def after_step(self) -> None:
        """Runs when the weights have been updated."""


def cross_entropy(logits: Tensor, targets: Tensor) -> Loss:
    return Loss(F.cross_entropy(logits.float(), targets), (logits.argmax(1) == targets).float().mean())


def mlp(inputs: int, hidden: int, outputs: int, layers: int, *, norm: bool) -> nn.Sequential:
    """Linear layers with ReLU between them. With `norm` and no layer, it is a batch norm alone."""
    if not layers:
        return nn.Sequential(*([nn.BatchNorm1d(inputs, affine=False)] if norm else []))
    parts: list[nn.Module] = []
    for _ in range(layers - 1):
        parts += [
            nn.Linear(inputs, hidden, bias=not norm),
            *([nn.BatchNorm1d(hidden)] if norm else []),
            nn.ReLU(),
        ]
        inputs = hidden
    return nn.Sequential(*parts, nn.Linear(inputs, outputs))


def projection_head(features: int, settings: Train) -> nn.Sequential:
    return mlp(
        features, settings.head_width, settings.head_outputs, settings.head_layers, norm=settings.head_norm
    )


@torch.no_grad()
def partner_accuracy(queries: Tensor, keys: Tensor) -> Tensor:
    """The share of views whose query is nearer to their partner's key than to that of any other view."""
    views = torch.arange(len(keys), device=keys.device)
    similarities = (queries @ F.normalize(keys, dim=1).T).masked_fill(views[:, None] == views, -torch.inf)
    return (similarities.argmax(1) == views ^ 1).float().mean()
