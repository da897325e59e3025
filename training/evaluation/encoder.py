"""A finished run's encoder, frozen, and the features that it gives."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from objectplay.core.console import progress
from objectplay.core.errors import UserError
from objectplay.training.backbones.architecture import Architecture
from objectplay.training.backbones.backbone import Backbone, trained_network
from objectplay.training.data import augment
from objectplay.training.data.images import Images, Reader
from objectplay.training.hardware import choose_hardware
from objectplay.training.settings import RESNET18, Augment, Train


class Encoder:
    """Nothing changes its weights or its batch-norm statistics."""

    def __init__(
        self,
        run: Path,
        augmentation: Augment | None = None,
        *,
        untrained: Train | None = None,
        size: int = 0,
        wrap: Callable[[nn.Module], nn.Module] = lambda network: network,
    ) -> None:
        """`augmentation` is what `draw` gives copies by; the paper's if none is given.

        With `untrained`, the weights are not the run's but the random ones that these settings start from.
        `size` is the images' side in place of the run's, and `wrap` builds on the network.
        """
        architecture = Architecture.read(run / "run.json")
        self.size = size or architecture.image_size
        self.hardware = choose_hardware()
        self._augmenter = augment.Augmenter(
            self.hardware, augmentation or Augment(), architecture.mean, architecture.std
        )
        self._network = (
            Backbone(architecture).initial_encoder(untrained).eval()
            if untrained
            else trained_network(architecture, run)
        )
        if architecture.name == RESNET18:
            _fold_batch_norm(self._network)
        self._network = wrap(self._network)
        self.width = architecture.feature_width(self._network)
        self._network.to(self.hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def draw(self, random: np.random.Generator, count: int) -> augment.Draws:
        return self._augmenter.draw(random, count, self.size)

    def features(self, read: Reader, numbers: np.ndarray, *, show: bool = True) -> Tensor:
        """Images × features, of the images as they are."""
        return self.augmented_features(read, numbers, [None], show=show)[0]

    @torch.no_grad()
    def augmented_features(
        self,
        read: Reader,
        numbers: np.ndarray,
        copies: Sequence[augment.Draws | None],
        *,
        show: bool = True,
        masks: bool = False,
    ) -> Tensor:
        """Copies × images × features. Each image is decoded once; a copy without draws is left as it is."""
        batch = self.hardware.inference_batch(self.size)
        parts = [slice(start, start + batch) for start in range(0, len(numbers), batch)]
        store = Images(read, self.size, self.hardware, batch=batch, masks=masks)
        images = store.batches(numbers[part] for part in parts)
        features = torch.empty((len(copies), len(numbers), self.width), device=self.hardware.device)
        with progress("features" if show else "", len(numbers)) as advance, self.hardware.autocast():
            for part, pixels in zip(parts, images, strict=True):
                for copy, draws in enumerate(copies):
                    views = self._augmenter(pixels, draws[part]) if draws else self._augmenter.plain(pixels)
                    features[copy, part] = self._network(views)
                advance(len(pixels))
        if not features.sum().isfinite():
            raise UserError("The encoder's features are not finite. Train it again with a lower train.lr.")
        return features


def _fold_batch_norm(network: nn.Module) -> None:
    """Each into the convolution before it, which is faster for inference."""
    for block in list(network.modules()):
        children = list(block.named_children())
        for (conv_name, conv), (norm_name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(block, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(block, norm_name, nn.Identity())
