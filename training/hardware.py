"""The device, and how to compute on it. All of it is chosen here, and none of it is a setting."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import torch

from common.errors import UserError

CPU_CACHE_BYTES = 2 << 30  # beyond this the images are large, and a CPU spends its time in the model
ACTIVATION_BYTES_PER_PIXEL = 500  # a generous bound for ResNet-18 and the augmentation, in half precision


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: torch.dtype

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.is_gpu else "CPU"

    @property
    def can_compile(self) -> bool:
        """On CPUs the compiled model is no faster."""
        return (
            self.is_gpu
            and torch.cuda.get_device_capability(self.device) >= (7, 5)
            and bool(find_spec("triton"))
        )

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.device.type, self.precision, enabled=self.precision != torch.float32)

    def upload(self, array: np.ndarray) -> torch.Tensor:
        """Copy to the device without waiting for it."""
        tensor = torch.from_numpy(np.array(array, order="C"))
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.is_gpu else tensor

    def room_for_images(self, batch_pixels: int) -> int:
        """The bytes that can hold decoded images while batches of this many pixels train."""
        if not self.is_gpu:
            return CPU_CACHE_BYTES
        free, _ = torch.cuda.mem_get_info(self.device)
        per_pixel = ACTIVATION_BYTES_PER_PIXEL * self.precision.itemsize // 2
        return max(0, int(0.9 * free) - batch_pixels * per_pixel - (1 << 30))


def choose() -> Hardware:
    """This process's GPU if there is one, else the CPU, with the precision that is fastest there."""
    if not torch.cuda.is_available():
        _keep_freed_memory()
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        return Hardware(torch.device("cpu"), torch.bfloat16 if native else torch.float32)
    index, count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if index >= count:
        raise UserError(f"This machine has {count} GPUs. Set devices, or torchrun's processes, to no more.")
    torch.cuda.set_device(index)
    torch.backends.cudnn.benchmark = True
    major, _ = torch.cuda.get_device_capability(index)
    precision = torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    return Hardware(torch.device("cuda", index), precision)


def _keep_freed_memory() -> None:
    """Stop glibc from handing large tensors back to the kernel, only to fault them in again each step."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(m_mmap_max, 0)
        ctypes.CDLL(None).mallopt(m_trim_threshold, -1)
