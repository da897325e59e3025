"""Training only those taps of a convolution that ever see a pixel.

On small images a network's last maps are 1 × 1, and most taps of its 3 × 3 kernels lie on the padding. They
get no gradient, yet at 32 px they are 7 of ResNet-18's 11 million weights, to cast and update in each step.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class LiveTaps(nn.Module):
    """A 3 × 3 convolution whose output is 1 × 1, as a matrix product."""

    def __init__(self, conv: nn.Conv2d, side: int) -> None:
        super().__init__()
        self._whole, self._live = conv.weight.detach().clone(), slice(1, 1 + side)
        self.weight = nn.Parameter(
            self._whole[:, :, self._live, self._live].permute(0, 2, 3, 1).flatten(1).clone()
        )
        self.bias = conv.bias

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input.permute(0, 2, 3, 1).flatten(1), self.weight, self.bias)[:, :, None, None]

    def kernel(self) -> Tensor:
        """The convolution's weight, with the other taps as they were."""
        whole = self._whole.clone()
        live = whole[:, :, self._live, self._live].permute(0, 2, 3, 1)
        live.copy_(self.weight.detach().view(live.shape))
        return whole


@torch.no_grad()
def keep_live_taps(network: nn.Module, image_size: int) -> None:
    """Replace each such convolution of a ResNet. At this image size it computes what it did."""
    sides: dict[nn.Module, int] = {}

    def note(conv: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        if output.shape[-1] == 1:
            sides[conv] = inputs[0].shape[-1]

    convs = [m for m in network.modules() if isinstance(m, nn.Conv2d) and m.kernel_size == (3, 3)]
    hooks = [conv.register_forward_hook(note) for conv in convs]
    network.eval()(torch.zeros(1, 3, image_size, image_size))
    for hook in hooks:
        hook.remove()
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Conv2d) and module in sides:
            network.set_submodule(name, LiveTaps(module, sides[module]))


def whole_state(network: nn.Module) -> dict[str, Tensor]:
    """The state dict of the network as it was built."""
    kernels = {f"{name}.weight": m.kernel() for name, m in network.named_modules() if isinstance(m, LiveTaps)}
    return network.state_dict() | kernels
