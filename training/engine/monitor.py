"""A nearest-neighbour accuracy on validation objects, to watch during a run. It sees no test object."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from objectplay.training.data.augment import Augmenter
from objectplay.training.data.batches import Batches
from objectplay.training.data.images import Images, shard_reader
from objectplay.training.data.shards import Samples
from objectplay.training.data.subset import validation_objects
from objectplay.training.hardware import Hardware
from objectplay.training.knn import knn

# It encodes this many images for each view that is trained on. An image costs about a third of a view.
IMAGES_PER_VIEW = 0.06
LEAST_IMAGES, MOST_IMAGES = 96, 768
POINTS = 8  # of the curve, at least, if there are enough epochs and images
BATCH_PIXELS = 32 * 224**2  # small, as a GPU has little room beside the training step
QUERY_SHARE = 1 / 3


class Monitor:
    """Scores fixed images of the validation objects against fixed ones of the other objects trained on."""

    def __init__(
        self, batches: Batches, epochs: int, size: int, augmenter: Augmenter, hardware: Hardware
    ) -> None:
        self._epochs, self._augmenter, self._hardware = epochs, augmenter, hardware
        self._classes, self._batch = batches.classes, max(1, BATCH_PIXELS // size**2)
        every = batches.samples.shards.samples("train")
        held_out = validation_objects(every) if every.shards.task == "classes" else set()
        gallery = batches.samples.where("object", set(batches.samples.names("object")) - held_out)
        self.is_possible = bool(held_out) and len(gallery.names("class")) > 1
        self.are_trained_on = len(gallery) < len(batches.samples)
        if not self.is_possible:
            return
        allowance = IMAGES_PER_VIEW * batches.per_epoch * batches.size * batches.views  # for each epoch
        wanted = int(np.clip(allowance * max(1, epochs / POINTS), LEAST_IMAGES, MOST_IMAGES))
        queries = _spread(every.where("object", held_out), round(wanted * QUERY_SHARE))
        parts = (_spread(gallery, wanted - len(queries)), queries)
        self._every = math.ceil(sum(map(len, parts)) / allowance)
        self._labels = [hardware.upload(part["class_id"]) for part in parts]
        self._images = [
            Images(shard_reader(part, size), size, hardware, batch=0, keep=len(part)) for part in parts
        ]

    def is_due(self, epochs_done: int) -> bool:
        """After the last epoch, and at even intervals before it."""
        left = self._epochs - epochs_done
        return self.is_possible and (not left or (not left % self._every and epochs_done >= self._every))

    @torch.no_grad()
    def top1(self, encoder: nn.Module) -> float:
        """It draws no random number and changes no statistic, so training goes on as it would have."""
        modes = {module: module.training for module in encoder.modules()}
        encoder.eval()
        gallery, queries = (self._features(encoder, images) for images in self._images)
        for module, training in modes.items():
            module.training = training
        return (
            100
            * (knn(gallery, self._labels[0], self._classes, queries) == self._labels[1]).float().mean().item()
        )

    def _features(self, encoder: nn.Module, images: Images) -> Tensor:
        numbers = np.arange(images.capacity)
        parts = np.split(numbers, numbers[self._batch :: self._batch])
        with self._hardware.autocast():
            return torch.cat(
                [encoder(self._augmenter.plain(pixels)).float() for pixels in images.batches(parts)]
            )


def _spread(samples: Samples, count: int) -> Samples:
    """Evenly over the tracks, and so over the objects and classes."""
    return samples.filter(
        np.isin(np.arange(len(samples)), np.linspace(0, len(samples) - 1, count).astype(int))
    )
