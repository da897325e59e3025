"""The default backbone: torchvision's ResNet-18, without its classifier."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models import resnet18
from torchvision.models.resnet import BasicBlock

STEP_BYTES_PER_PIXEL = 270  # the peak of the network and the augmentation, in half precision


class SmallMapConv(nn.Conv2d):
    """A 3 × 3 convolution that is one matrix product on a feature map of up to 2 × 2.

    At 32 px the last two stages have such maps, where most of a kernel lies on the padding.
    """

    def forward(self, input: Tensor) -> Tensor:
        count, _, height, width = input.shape
        if height != width or height > 2:
            return super().forward(input)
        side = math.ceil(height / self.stride[0])
        matrix = self.weight if self.weight.ndim == 2 else self._matrix(height)
        pixels = input.permute(0, 2, 3, 1).flatten(1)
        result = (
            F.linear(pixels, matrix).view(count, -1, side, side).contiguous(memory_format=torch.channels_last)
        )
        return result if self.bias is None else result + self.bias.to(result.dtype)[:, None, None]

    def _matrix(self, side: int) -> Tensor:
        inputs = torch.arange(side, device=self.weight.device)
        offsets = inputs - inputs[:: self.stride[0], None] + 1
        places = (3 * offsets[:, None, :, None] + offsets[None, :, None, :]).flatten()
        weights = self.weight.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, places)
        return weights.view(-1, side**2 * self.in_channels)

    def crop_kernel(self, side: int) -> None:
        """Where the output is 1 × 1, train only the part of the kernel that meets the feature map."""
        self._whole, self._part = self.weight.detach().clone(), slice(1, 1 + side)
        self.weight = nn.Parameter(self._matrix(side).detach())

    def whole_kernel(self) -> Tensor:
        whole = self._whole.clone()
        part = whole[:, :, self._part, self._part].permute(0, 2, 3, 1)
        part.copy_(self.weight.detach().view(part.shape))
        return whole


@torch.no_grad()
def crop_kernels(network: nn.Module, image_size: int) -> None:
    """At 32 px, 7 of the 11 million weights get no gradient, yet would be cast and updated in each step."""

    def crop(conv: SmallMapConv, inputs: tuple[Tensor], output: Tensor) -> None:
        if output.shape[-1] == 1:
            conv.crop_kernel(inputs[0].shape[-1])

    hooks = [conv.register_forward_hook(crop) for conv in network.modules() if isinstance(conv, SmallMapConv)]
    network.eval()(torch.zeros(1, 3, image_size, image_size))
    for hook in hooks:
        hook.remove()


def whole_state(network: nn.Module) -> dict[str, Tensor]:
    """The state dict, with the kernels uncropped."""
    convs = ((name, m) for name, m in network.named_modules() if isinstance(m, SmallMapConv))
    return network.state_dict() | {
        f"{name}.weight": m.whole_kernel() for name, m in convs if m.weight.ndim == 2
    }


def make_resnet18() -> nn.Module:
    encoder = resnet18()
    encoder.fc = nn.Identity()
    for module in encoder.modules():
        if isinstance(module, nn.Conv2d) and module.kernel_size == (3, 3):
            module.__class__ = SmallMapConv
    return encoder


def zero_one_branch(encoder: nn.Module) -> None:
    """Start each block as one of its two branches, so that the network starts shallow.

    That is the shortcut, except where it is strided, as it then sees only one pixel in four.
    """
    for block in encoder.modules():
        if isinstance(block, BasicBlock):
            nn.init.zeros_((block.downsample[1] if block.downsample else block.bn2).weight)
