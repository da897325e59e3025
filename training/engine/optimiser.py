"""Updating a method's weights with SGD, AdamW or Muon, in steps that a CUDA graph can replay."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from objectplay.training.engine.muon import Muon
from objectplay.training.hardware import Hardware
from objectplay.training.settings import Train

SECOND_MOMENTUM = 0.999  # AdamW's


def learning_rate(step: int, total_steps: int, peak: float, warmup: float) -> float:
    """A linear warm-up over that share of the steps, then a cosine."""
    rising = math.ceil(warmup * total_steps)
    if step < rising:
        return peak * (step + 1) / rising
    return peak * (1 + math.cos(math.pi * (step - rising) / (total_steps - rising))) / 2


class Optimiser:
    """The optimiser that the settings name, with the scaling that fp16 needs.

    SGD decays all weights, as the paper does. The others spare biases and norms. Muon takes the weights of
    convolutions and linear layers, and leaves the rest to AdamW.
    """

    def __init__(self, network: nn.Module, settings: Train, hardware: Hardware) -> None:
        self._on_gpu = hardware.is_gpu
        self._named = {name: weights for name, weights in network.named_parameters() if weights.requires_grad}
        self._scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == torch.float16)
        trained = list(self._named.values())
        if settings.optimiser == "sgd":
            self._parts = [_sgd(trained, settings)]
            return
        matrices = _matrices(network) & set(trained) if settings.optimiser == "muon" else set()
        self._parts = [_adamw([w for w in trained if w not in matrices], settings, hardware)]
        if matrices:
            precision = torch.bfloat16 if hardware.precision == torch.bfloat16 else torch.float32
            in_order = [weights for weights in trained if weights in matrices]
            self._parts.append(Muon(in_order, settings.momentum, settings.weight_decay, precision))

    def state(self) -> dict[str, Tensor]:
        """Without the fp16 loss scale, which finds its level again within a few steps."""
        return {
            f"{kind.removesuffix('_buffer')}.{name}": tensor
            for part in self._parts
            for name, weights in self._named.items()
            for kind, tensor in part.state.get(weights, {}).items()
        }

    def backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()

    def zero_grad(self) -> None:
        for part in self._parts:
            part.zero_grad()

    def step(self, rate: Tensor) -> None:
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = rate.float() if self._on_gpu else rate.item()
            self._scaler.step(part)
        self._scaler.update()


def _matrices(network: nn.Module) -> set[Tensor]:
    layers = (m for m in network.modules() if isinstance(m, nn.Conv2d | nn.Linear))
    return {layer.weight for layer in layers if getattr(layer, "groups", 1) == 1}


# Each starts with its state made, so that a checkpoint has the same tensors from the first step on.
def _sgd(trained: list[nn.Parameter], settings: Train) -> torch.optim.Optimizer:
    sgd = torch.optim.SGD(
        trained, settings.lr, settings.momentum, weight_decay=settings.weight_decay, fused=True
    )
    for weights in trained:
        sgd.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
    return sgd


def _adamw(trained: list[nn.Parameter], settings: Train, hardware: Hardware) -> torch.optim.Optimizer:
    groups = [
        {"params": [weights for weights in trained if weights.ndim <= 1], "weight_decay": 0.0},
        {
            "params": [weights for weights in trained if weights.ndim > 1],
            "weight_decay": settings.weight_decay,
        },
    ]
    betas = (settings.momentum, SECOND_MOMENTUM)
    adamw = torch.optim.AdamW(groups, settings.lr, betas, fused=True, capturable=hardware.is_cuda)
    adamw._warned_capturable_if_run_uncaptured = True  # as it is in the steps before the graph is recorded
    for weights in trained:
        moments = {kind: torch.zeros_like(weights) for kind in ("exp_avg", "exp_avg_sq")}
        adamw.state[weights] = {"step": torch.zeros((), device=weights.device), **moments}
    return adamw


class DriftLimit:
    """Projects each tensor to within a share of its initial norm from its initial value (Gouk et al. 2021).

    The share means the same for any backbone, optimiser, learning rate and number of epochs.
    """

    def __init__(self, weights: Iterable[Tensor], share: float) -> None:
        self._weights = [tensor.detach() for tensor in weights]
        self._starts = [tensor.clone() for tensor in self._weights]
        self._limits = share * torch.stack([start.norm() for start in self._starts])

    def apply(self) -> None:
        pairs = list(zip(self._weights, self._starts, strict=True))
        distances = torch.stack([tensor.dist(start) for tensor, start in pairs])
        excess = (distances - self._limits).clamp(min=0) / distances.clamp(min=1e-30)
        for (tensor, start), share in zip(pairs, excess.unbind(), strict=True):
            tensor.lerp_(start, share)
