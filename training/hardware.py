"""The device, and how to compute on it. All of it is chosen here, and none of it is a setting."""

import ctypes
import os
import platform
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import torch

from objectplay.core.errors import UserError

CPU_CACHE_BYTES = 2 << 30  # beyond this the images are large, and a CPU spends its time in the model
GPU_BATCH_PIXELS, CPU_BATCH_PIXELS = 256 * 224**2, 8 * 224**2
SPARE_BYTES = 1 << 30  # for weights, momenta, cuDNN's workspace and the CUDA context


@dataclass(frozen=True)
class Hardware:
    """A device, and the precision in which the network runs on it."""

    device: torch.device
    precision: torch.dtype

    @property
    def is_gpu(self) -> bool:
        return self.device.type != "cpu"

    @property
    def is_cuda(self) -> bool:
        """False also for torch's `meta` device, on which tests follow a GPU's path without one."""
        return self.device.type == "cuda"

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.is_cuda else "CPU"

    def for_training(self, network: torch.nn.Module) -> "Hardware":
        """On a CPU, a strided depthwise convolution's gradient takes ten times as long in bf16 as in fp32."""
        convolutions = (layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d))
        is_slow = any(layer.groups == layer.in_channels > 1 and layer.stride[0] > 1 for layer in convolutions)
        return Hardware(self.device, torch.float32) if is_slow and not self.is_gpu else self

    def autocast(self) -> AbstractContextManager:
        if self.precision == torch.float32:
            return nullcontext()
        return torch.autocast(self.device.type, self.precision)

    def upload(self, array: np.ndarray) -> torch.Tensor:
        """Copy to the device without waiting for it."""
        tensor = torch.from_numpy(np.array(array, order="C"))
        return (tensor.pin_memory() if self.is_cuda else tensor).to(self.device, non_blocking=True)

    def inference_batch(self, size: int) -> int:
        """How many images of this size pass through a frozen network at once."""
        return max(1, (GPU_BATCH_PIXELS if self.is_gpu else CPU_BATCH_PIXELS) // size**2)

    def free_bytes_for_images(self, step_bytes: int) -> int:
        """The bytes that can hold decoded images beside a step, which needs so many in half precision."""
        if not self.is_cuda:
            return CPU_CACHE_BYTES
        free, total = torch.cuda.mem_get_info(self.device)
        share = total // int(os.environ.get("OBJECTPLAY_JOBS_PER_GPU", 1))  # a study sets it
        step = step_bytes * self.precision.itemsize // 2
        return max(0, int(0.95 * min(free, share)) - step - SPARE_BYTES)


def choose_hardware() -> Hardware:
    """This process's GPU if there is one, else the CPU, with the precision that is fastest there."""
    with warnings.catch_warnings(action="ignore"):  # torch only warns of a GPU that it cannot use
        if torch.cuda.is_available():
            return _choose_gpu()
        if torch.cuda.device_count():  # it counts through the driver's own library
            _refuse_gpu("cannot start CUDA with this machine's driver; CUDA 13 needs driver 580", "cu126")
    _keep_freed_memory()
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return Hardware(torch.device("cpu"), torch.bfloat16 if native else torch.float32)


def _choose_gpu() -> Hardware:
    index, count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if index >= count:
        raise UserError(f"This machine has {count} GPUs. Set devices, or torchrun's processes, to no more.")
    major, minor = torch.cuda.get_device_capability(index)
    if torch.version.cuda and not _has_kernels(torch.cuda.get_arch_list(), 10 * major + minor):
        _refuse_gpu(
            f"has no kernels for this GPU, of compute capability {major}.{minor}",
            "cu126" if major < 10 else "cu130",
        )
    torch.cuda.set_device(index)
    torch.backends.cudnn.benchmark = True
    precision = torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    return Hardware(torch.device("cuda", index), precision)


def _has_kernels(architectures: list[str], capability: int) -> bool:
    """Machine code (sm_86) serves later GPUs of its own generation, and PTX (compute_86) all later ones."""
    for name in architectures:
        kind, _, number = name.partition("_")
        built_for = int(number.rstrip("af"))
        if built_for <= capability and (kind == "compute" or built_for // 10 == capability // 10):
            return True
    return False


def _refuse_gpu(fault: str, wheel: str) -> NoReturn:
    raise UserError(
        f"torch {torch.__version__} {fault}. Install the {wheel} wheels of torch and torchvision, as "
        "PyTorch's 'Get Started' page shows. To use the CPU instead, set CUDA_VISIBLE_DEVICES to nothing."
    )


def _keep_freed_memory() -> None:
    """Stop glibc from handing large tensors back to the kernel, only to fault them in again each step."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(m_mmap_max, 0)
        ctypes.CDLL(None).mallopt(m_trim_threshold, -1)
