"""The losses, in fp32 whatever the network's precision. Each comes with its accuracy."""

import torch
import torch.nn.functional as F
from torch import Tensor


def cross_entropy(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    return F.cross_entropy(logits.float(), targets), (logits.argmax(1) == targets).float().mean()


def nt_xent(projections: Tensor, temperature: float, groups: Tensor | None = None) -> tuple[Tensor, Tensor]:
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


def spread(outputs: Tensor) -> Tensor:
    """Near 1 when the outputs point every way, and 0 when they have collapsed to one direction."""
    return F.normalize(outputs.float(), dim=1).var(dim=0, correction=0).sum().sqrt()
