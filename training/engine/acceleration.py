"""Two ways to make a GPU's step cheaper: compiling it, and replaying it as a CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor

from objectplay.core.console import say

WARM_UP_CALLS = 3  # in which cuDNN picks its kernels and torch.compile does its work


def compiler_works(device: torch.device) -> bool:
    """Try torch.compile on a trifle. It needs Triton, a C compiler and Python's headers."""
    try:
        torch.compile(lambda values: values + 1)(torch.zeros(2, device=device))
    except Exception as error:  # torch wraps each of those faults in another type
        reason = str(error).strip().partition("\n")[0][:160]
        say(f"Training without torch.compile, which is slower. It fails here: {reason}")
        return False
    return True


class CudaGraph:
    """A function of tensors that becomes one CUDA graph after its first calls.

    The host then launches a step once, not kernel by kernel. The function must do the same on every call,
    to tensors of the same shapes, and have its results in tensors that outlive it.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self._calls = function, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> None:
        self._calls += 1
        if self._calls <= WARM_UP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._function(*inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if not self._inputs:
            self._inputs = [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self._graph, stream=self._stream):  # records, and runs nothing
                self._function(*self._inputs)
        for recorded, tensor in zip(self._inputs, inputs, strict=True):
            recorded.copy_(tensor)
        self._graph.replay()
