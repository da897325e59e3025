"""Classifiers on frozen features: the linear probe, and the authors' small MLP.

Both take features as copies × images × features, where the copies are augmentations of one image.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CHUNK = 16_384  # images at a time, which bounds the memory for 1,000 classes
MLP_HIDDEN, MLP_BATCH, MLP_EPOCHS, MLP_MIN_STEPS = 256, 256, 20, 300


@dataclass
class Classifier:
    """A head on features that are centred, and scaled to unit variance on average."""

    centre: Tensor
    scale: Tensor
    head: nn.Module

    @staticmethod
    def around(head: nn.Module, features: Tensor) -> "Classifier":
        variance, centre = torch.var_mean(features, (0, 1), correction=0)
        return Classifier(centre, variance.mean().sqrt().clamp(min=1e-12), head.to(features.device))

    def logits(self, features: Tensor) -> Tensor:
        return self.head((features - self.centre) / self.scale)

    @torch.no_grad()
    def predict(self, features: Tensor) -> Tensor:
        return torch.cat([self.logits(part).argmax(1) for part in features.split(CHUNK)])


def fit_linear_probe(features: Tensor, labels: Tensor, classes: int, c: float) -> Classifier:
    """Multinomial logistic regression. `c` is scikit-learn's C, with an image's copies as one sample."""
    copies, count, width = features.shape
    head = nn.Linear(width, classes)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    probe = Classifier.around(head, features)
    solver = torch.optim.LBFGS(
        head.parameters(), max_iter=300, history_size=20, tolerance_grad=1e-4, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        solver.zero_grad()
        total = head.weight.square().sum() / (2 * c * count)
        total.backward()
        for copy in features:
            for part, targets in zip(copy.split(CHUNK), labels.split(CHUNK), strict=True):
                loss = F.cross_entropy(probe.logits(part), targets, reduction="sum") / (copies * count)
                loss.backward()
                total = total.detach() + loss.detach()
        return total

    solver.step(objective)
    return probe


def fit_mlp_probe(features: Tensor, labels: Tensor, classes: int, lr: float) -> Classifier:
    """Features → 256 → ReLU → classes, by SGD with a cosine schedule. It draws from torch's global seed."""
    copies, count, width = features.shape
    head = nn.Sequential(nn.Linear(width, MLP_HIDDEN), nn.ReLU(), nn.Linear(MLP_HIDDEN, classes))
    probe = Classifier.around(head, features)
    steps = math.ceil(count / MLP_BATCH)
    epochs = max(MLP_EPOCHS, math.ceil(MLP_MIN_STEPS / steps))
    optimiser = torch.optim.SGD(head.parameters(), lr, momentum=0.9, weight_decay=1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * steps)
    for epoch in range(epochs):
        for batch in torch.randperm(count).to(features.device).tensor_split(steps):
            optimiser.zero_grad()
            F.cross_entropy(probe.logits(features[(batch + epoch) % copies, batch]), labels[batch]).backward()
            optimiser.step()
            schedule.step()
    return probe
