"""BYOL (Grill et al. 2020): a view predicts what a moving average of the network makes of its partner."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from objectplay.training.methods.method import Loss, Method, Widths, mlp, partner_accuracy, projection_head
from objectplay.training.settings import Train


class BYOL(Method):
    def __init__(self, encoder: nn.Module, settings: Train, widths: Widths) -> None:
        super().__init__(encoder, settings, widths)
        self.head = projection_head(widths.features, settings)
        projected = settings.head_outputs if settings.head_layers else widths.features
        if settings.head_layers and settings.head_norm:  # or the projections drift to one common offset
            self.head.append(nn.BatchNorm1d(projected, affine=False))
        self.predictor = mlp(projected, settings.head_width, projected, 2, norm=True)
        self.target = deepcopy(nn.Sequential(encoder, self.head)).requires_grad_(False)

    def project(self, features: Tensor, views: Tensor) -> Tensor:
        """Each view's prediction, followed by the target network's projection."""
        return torch.cat([self.predictor(self.head(features)), self.target(views)], dim=1)

    def loss(self, outputs: Tensor, labels: Tensor) -> Loss:
        predictions, targets = outputs.chunk(2, dim=1)
        of_partners = targets.detach().unflatten(0, (-1, 2)).flip(1).flatten(0, 1)
        distance = 2 - 2 * F.cosine_similarity(predictions, of_partners).mean()  # squared, between directions
        return Loss(distance, partner_accuracy(predictions, targets))

    @torch.no_grad()
    def after_step(self) -> None:
        online = [*self.encoder.parameters(), *self.head.parameters()]
        torch._foreach_lerp_([*self.target.parameters()], [*online], 1 - self.settings.target_momentum)
