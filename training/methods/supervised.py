"""The supervised baseline: a linear classifier, trained together with the encoder on all the labels."""

from torch import Tensor, nn

from objectplay.training.methods.method import Loss, Method, Widths, cross_entropy
from objectplay.training.settings import Train


class Supervised(Method):
    def __init__(self, encoder: nn.Module, settings: Train, widths: Widths) -> None:
        super().__init__(encoder, settings, widths)
        self.head = nn.Linear(widths.features, widths.classes)

    def loss(self, outputs: Tensor, labels: Tensor) -> Loss:
        return cross_entropy(outputs, labels)
