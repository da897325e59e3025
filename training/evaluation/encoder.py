"""A finished run's encoder, frozen, and the features that it gives."""

import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from objectplay.core.console import progress
from objectplay.core.errors import UserError
from objectplay.training.data import augment
from objectplay.training.data.images import Images, Reader
from objectplay.training.hardware import choose_hardware
from objectplay.training.model import FEATURES, make_encoder
from objectplay.training.run_record import EncoderRecord

GPU_BATCH_PIXELS, CPU_BATCH_PIXELS = 256 * 224**2, 8 * 224**2


class Encoder:
    """Nothing changes its weights or its batch-norm statistics."""

    def __init__(self, run: Path) -> None:
        record = EncoderRecord.read(run / "run.json")
        if not (run / "encoder.pt").is_file():
            raise UserError(
                f"{run / 'encoder.pt'} is missing. Give the folder of a finished `objectplay pretrain`."
            )
        self.size = record.image_size
        self.hardware = choose_hardware()
        self._augmenter = augment.Augmenter(self.hardware, record.mean, record.std)
        self._network = _frozen(run / "encoder.pt")
        self._network.to(self.hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def features(self, read: Reader, numbers: np.ndarray) -> Tensor:
        """Images × 512, of the images as they are."""
        return self.augmented_features(read, numbers, [None])[0]

    @torch.no_grad()
    def augmented_features(
        self, read: Reader, numbers: np.ndarray, copies: list[augment.Draws | None]
    ) -> Tensor:
        """Copies × images × 512. Each image is decoded once; a copy without draws is left as it is."""
        batch = max(1, (GPU_BATCH_PIXELS if self.hardware.is_gpu else CPU_BATCH_PIXELS) // self.size**2)
        parts = [slice(start, start + batch) for start in range(0, len(numbers), batch)]
        images = Images(read, self.size, self.hardware, batch=batch).batches(numbers[part] for part in parts)
        features = torch.empty((len(copies), len(numbers), FEATURES), device=self.hardware.device)
        with progress("features", len(numbers)) as advance, self.hardware.autocast():
            for part, pixels in zip(parts, images, strict=True):
                for copy, draws in enumerate(copies):
                    views = self._augmenter(pixels, draws[part]) if draws else self._augmenter.plain(pixels)
                    features[copy, part] = self._network(views)
                advance(len(pixels))
        if not features.sum().isfinite():
            raise UserError("The encoder's features are not finite. Train it again with a lower train.lr.")
        return features


def _frozen(path: Path) -> nn.Module:
    """The network for inference, with each batch norm folded into the convolution before it."""
    network = make_encoder().eval()
    try:
        weights = torch.load(path, map_location="cpu", weights_only=True)
        network.load_state_dict(
            {name: value for name, value in weights.items() if not name.startswith("fc.")}
        )
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, OSError):
        raise UserError(f"{path} is damaged, or is not a plain state dict of a ResNet-18.") from None
    for block in list(network.modules()):
        children = list(block.named_children())
        for (conv_name, conv), (norm_name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(block, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(block, norm_name, nn.Identity())
    return network
