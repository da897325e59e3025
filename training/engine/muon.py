"""Muon (Jordan et al. 2024): momentum SGD whose update to each weight matrix is orthogonalised."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 3
UPDATE_RMS = 0.2  # about AdamW's, so that one learning rate serves both


def orthogonalise(matrix: Tensor, precision: torch.dtype) -> Tensor:
    """The matrix with its singular values pushed towards 1."""
    a, b, c = NEWTON_SCHULZ
    tall = matrix.shape[0] > matrix.shape[1]
    result = (matrix / matrix.norm().clamp(min=1e-12)).to(precision)
    result = result.T if tall else result
    for _ in range(ITERATIONS):
        gram = result @ result.T
        result = torch.addmm(result, torch.addmm(gram, gram, gram, beta=b, alpha=c), result, beta=a)
    return result.T if tall else result


class Muon(torch.optim.Optimizer):
    """Unlike torch's own, it takes convolutions, and a step never waits for the device."""

    _step_supports_amp_scaling = True  # GradScaler then leaves `grad_scale` and `found_inf` to us

    def __init__(
        self, weights: Iterable[Tensor], momentum: float, decay: float, precision: torch.dtype
    ) -> None:
        super().__init__(weights, {"lr": 0.0})
        self._momentum, self._decay, self._precision = momentum, decay, precision
        for matrix in self.param_groups[0]["params"]:
            self.state[matrix]["momentum_buffer"] = torch.zeros_like(_as_matrix(matrix))

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate, share = self.param_groups[0]["lr"], 1 - self._momentum
        scale, overflowed = getattr(self, "grad_scale", None), getattr(self, "found_inf", None)
        if overflowed is not None:  # then the step changes nothing
            rate, share = rate * (overflowed == 0), share * (overflowed == 0)
        for weights in self.param_groups[0]["params"]:
            if weights.grad is None:
                continue
            gradient = _as_matrix(weights.grad)
            if scale is not None:
                gradient = (gradient / scale).nan_to_num_(0, 0, 0)
            mean = self.state[weights]["momentum_buffer"].lerp_(gradient, share)
            update = orthogonalise(gradient.lerp_(mean, self._momentum), self._precision)  # Nesterov
            length = rate * UPDATE_RMS * max(update.shape) ** 0.5
            target = weights.permute(0, 2, 3, 1) if weights.ndim == 4 else weights
            target.mul_(1 - rate * self._decay)
            if isinstance(length, Tensor):
                target.addcmul_(update.reshape(target.shape), length, value=-1)
            else:
                target.add_(update.reshape(target.shape), alpha=-length)


def _as_matrix(weights: Tensor) -> Tensor:
    """A row for each output channel. No copy is made of a channels-last kernel."""
    return weights.permute(0, 2, 3, 1).flatten(1) if weights.ndim == 4 else weights
