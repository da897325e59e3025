"""Fine-tuning without forgetting: each view's features are drawn to a frozen teacher's mean over its group.

The teacher is the pretrained encoder, at the size that its weights were trained for. A group is what
the pairing draws from, such as a track, so its mean feature depends on no one viewpoint.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from objectplay.core.console import progress
from objectplay.training.backbones.backbone import Backbone
from objectplay.training.data.augment import Augmenter
from objectplay.training.data.batches import Batches
from objectplay.training.data.images import Images, shard_reader
from objectplay.training.hardware import Hardware
from objectplay.training.methods.method import Loss, Method


class Distillation(nn.Module):
    """A method whose loss is mixed with the distance of its features from their group's target."""

    def __init__(self, method: Method, targets: Tensor, share: float) -> None:
        super().__init__()
        self.method, self._targets, self._share = method, targets, share

    def forward(self, views: Tensor) -> Tensor:
        """The method's outputs, followed by the encoder's features."""
        features = self.method.encoder(views)
        return torch.cat([self.method.project(features, views), features], dim=1)

    def loss(self, outputs: Tensor, labels: Tensor) -> Loss:
        width = self._targets.shape[1]
        own, features = self.method.loss(outputs[:, :-width], labels), outputs[:, -width:]
        distance = 1 - F.cosine_similarity(features - features.mean(dim=0), self._targets[labels]).mean()
        return own._replace(value=torch.lerp(own.value, distance, self._share))


@torch.no_grad()
def group_targets(backbone: Backbone, batches: Batches, augmenter: Augmenter, hardware: Hardware) -> Tensor:
    """For each label, the sum of the directions of the teacher's centred features."""
    stored = batches.samples.shards.index["settings"]["size"]
    size = max(backbone.architecture.image_size, min(backbone.trained_size, stored))
    teacher = backbone.encoder().eval()
    teacher.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    count, batch = len(batches.samples), hardware.inference_batch(size)
    images = Images(shard_reader(batches.samples, size), size, hardware, batch=batch)
    parts = []
    with progress("teacher", count) as advance, hardware.autocast():
        for pixels in images.batches(np.split(np.arange(count), range(batch, count, batch))):
            parts.append(teacher(augmenter.plain(pixels)).float())
            advance(len(pixels))
    features = torch.cat(parts)
    sums = features.new_zeros(int(batches.labels.max()) + 1, features.shape[1])
    return sums.index_add_(
        0, hardware.upload(batches.labels), F.normalize(features - features.mean(0), dim=1)
    )
