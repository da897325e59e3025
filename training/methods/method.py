"""What the trainer needs of a method."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from objectplay.training.settings import Train


class Widths(NamedTuple):
    features: int  # that the encoder gives
    classes: int  # in the shards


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

        A supervised method gets one view of each image, and its class as the label. For any other, views
        2i and 2i + 1 are a pair, and views have the same label where the pairing could have matched them.
        """

    def after_step(self) -> None:
        """Runs when the weights have been updated."""


def cross_entropy(logits: Tensor, targets: Tensor) -> Loss:
    return Loss(F.cross_entropy(logits.float(), targets), (logits.argmax(1) == targets).float().mean())
