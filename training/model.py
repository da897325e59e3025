"""The network: torchvision's ResNet-18, with a projection head or a classifier."""

from collections import OrderedDict

import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models import resnet18

FEATURES, PROJECTED = 512, 128


class _SmallMapConv(nn.Conv2d):
    """A 3 × 3 convolution that skips the taps that would see only padding.

    At 32 px the last stage's output is one pixel, where eight of nine taps do. This is half as fast again.
    """

    def forward(self, input: Tensor) -> Tensor:
        height, width = input.shape[-2:]
        if max(height, width) > self.stride[0]:
            return super().forward(input)
        taps = self.weight[:, :, 1 : 1 + height, 1 : 1 + width]
        return F.linear(input.permute(0, 2, 3, 1).flatten(1), taps.permute(0, 2, 3, 1).flatten(1), self.bias)[
            :, :, None, None
        ]


def make_encoder() -> nn.Module:
    encoder = resnet18()
    encoder.fc = nn.Identity()
    for module in encoder.modules():
        if isinstance(module, nn.Conv2d) and module.kernel_size == (3, 3):
            module.__class__ = _SmallMapConv
    return encoder


def make_network(method: str, classes: int) -> nn.Sequential:
    encoder = make_encoder()
    head: nn.Module = nn.Linear(FEATURES, classes)
    if method == "simclr":
        head = nn.Sequential(nn.Linear(FEATURES, FEATURES), nn.ReLU(), nn.Linear(FEATURES, PROJECTED))
    return nn.Sequential(OrderedDict(encoder=encoder, head=head))
