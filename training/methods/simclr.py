"""SimCLR (Chen et al. 2020): a projection head, and the NT-Xent loss."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from objectplay.training.methods.method import Loss, Method, Widths, cross_entropy, projection_head
from objectplay.training.settings import Train


class SimCLR(Method):
    def __init__(self, encoder: nn.Module, settings: Train, widths: Widths) -> None:
        super().__init__(encoder, settings, widths)
        self.head = projection_head(widths.features, settings)

    def loss(self, outputs: Tensor, labels: Tensor) -> Loss:
        groups = labels if self.settings.false_negatives == "ignore" else None
        return nt_xent(outputs, self.settings.temperature, groups)


def nt_xent(projections: Tensor, temperature: float, groups: Tensor | None = None) -> Loss:
    """SimCLR's loss. Views 2i and 2i + 1 are a pair, and each must pick the other out of all the rest.

    With `groups`, a number for each view, the other views of a view's own group are not its negatives.
    """
    directions = F.normalize(projections.float(), dim=1)
    views = torch.arange(len(directions), device=directions.device)
    partners = views ^ 1
    groups = views if groups is None else groups
    left_out = (groups[:, None] == groups) & (partners[:, None] != views)
    similarities = (directions @ directions.T / temperature).masked_fill(left_out, -torch.inf)
    return cross_entropy(similarities, partners)
