"""VICReg (Bardes et al. 2022): a pair's views agree, while each output varies, and varies on its own."""

import torch.nn.functional as F
from torch import Tensor, nn

from objectplay.training.methods.method import Loss, Method, Widths, partner_accuracy, projection_head
from objectplay.training.settings import Train

EPSILON = 1e-4


class VICReg(Method):
    def __init__(self, encoder: nn.Module, settings: Train, widths: Widths) -> None:
        super().__init__(encoder, settings, widths)
        self.head = projection_head(widths.features, settings)

    def loss(self, outputs: Tensor, labels: Tensor) -> Loss:
        anchors, positives = outputs[0::2], outputs[1::2]
        total = self.settings.invariance * F.mse_loss(anchors, positives)
        for side in (anchors, positives):
            centred = side - side.mean(dim=0)
            covariance = centred.T @ centred / (len(side) - 1)
            variance = covariance.diagonal()
            total = total + self.settings.variance / 2 * F.relu(1 - (variance + EPSILON).sqrt()).mean()
            off_diagonal = (covariance - variance.diag()).square().sum()
            total = total + self.settings.covariance * off_diagonal / side.shape[1]
        return Loss(total, partner_accuracy(outputs, outputs))
