"""The default backbone: torchvision's ResNet-18, without its classifier."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models import resnet18
from torchvision.models.resnet import BasicBlock

STEP_BYTES_PER_PIXEL = 270  # the peak of the network and the augmentation, in half precision


class _SmallMapConv(nn.Conv2d):
    """A 3 × 3 convolution that is one matrix product on a map of up to 2 × 2.

    At 32 px the last two stages have such maps, where most taps see only padding.
    """

    def forward(self, input: Tensor) -> Tensor:
        count, _, height, width = input.shape
        if height != width or height > 2:
            return super().forward(input)
        inputs = torch.arange(height, device=input.device)
        outputs = inputs[:: self.stride[0]]
        offsets = inputs - outputs[:, None] + 1
        taps = (3 * offsets[:, None, :, None] + offsets[None, :, None, :]).flatten()
        weights = self.weight.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, taps)
        pixels = input.permute(0, 2, 3, 1).flatten(1)
        result = F.linear(pixels, weights.view(-1, pixels.shape[1]))
        result = result.view(count, -1, len(outputs), len(outputs)).contiguous(
            memory_format=torch.channels_last
        )
        return result if self.bias is None else result + self.bias.to(result.dtype)[:, None, None]


def make_resnet18() -> nn.Module:
    encoder = resnet18()
    encoder.fc = nn.Identity()
    for module in encoder.modules():
        if isinstance(module, nn.Conv2d) and module.kernel_size == (3, 3):
            module.__class__ = _SmallMapConv
    return encoder


def zero_one_branch(encoder: nn.Module) -> None:
    """Start each block as one of its two branches, so that the network starts shallow.

    That is the shortcut, except where it is strided, as it then sees only one pixel in four.
    """
    for block in encoder.modules():
        if isinstance(block, BasicBlock):
            nn.init.zeros_((block.downsample[1] if block.downsample else block.bn2).weight)
