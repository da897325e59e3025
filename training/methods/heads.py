"""The projection head, and the accuracy of methods that have no classifier."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from objectplay.training.settings import Train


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
