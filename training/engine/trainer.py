"""An epoch of training, and the state that passes from one epoch to the next."""

import time
from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from objectplay.training.backbones.backbone import Backbone
from objectplay.training.data import augment
from objectplay.training.data.batches import Batches
from objectplay.training.data.images import Images, shard_reader
from objectplay.training.engine import acceleration
from objectplay.training.engine.distillation import Distillation, group_targets
from objectplay.training.engine.history import EpochResult
from objectplay.training.engine.network import make_network
from objectplay.training.engine.optimiser import DriftLimit, Optimiser, learning_rate
from objectplay.training.engine.ranks import Ranks
from objectplay.training.hardware import Hardware
from objectplay.training.methods.method import Method
from objectplay.training.settings import Pretraining

# Compiling pays for itself in a run of this many pixels, over all its views on one rank.
COMPILE_FROM_PIXELS = 5e10


def spread(outputs: Tensor) -> Tensor:
    """The standard deviation of the normalised outputs: near 1 if they point every way, 0 if collapsed."""
    return F.normalize(outputs.float(), dim=1).var(dim=0, correction=0).sum().sqrt()


class Trainer:
    """A method with its optimiser. An epoch's result depends only on `state()` and the epoch's number."""

    def __init__(
        self, batches: Batches, backbone: Backbone, settings: Pretraining, hardware: Hardware, ranks: Ranks
    ) -> None:
        self._batches, self._hardware, self._ranks = batches, hardware, ranks
        self._train = train = settings.canonical().train
        self._total_steps, size = settings.epochs * batches.per_epoch, backbone.architecture.image_size
        network = make_network(backbone, train, batches.classes)
        self.method = network.method
        self.method.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.augmenter = augment.Augmenter(
            hardware, settings.augment, backbone.architecture.mean, backbone.architecture.std
        )
        self._network: Method | Distillation = self.method
        if train.distil and backbone.weights and settings.epochs:
            targets = group_targets(backbone, batches, self.augmenter, hardware)
            self._network = Distillation(self.method, targets, train.distil)
        self._forward = ranks.data_parallel(self._network, hardware)
        self._optimiser = Optimiser(self.method, train, hardware)
        self._drift = (
            DriftLimit(self.method.encoder.parameters(), train.max_drift) if train.max_drift else None
        )
        self._start = deepcopy(self.method.encoder.state_dict()) if train.start_images else {}

        views = batches.size * batches.views // ranks.count  # in a step, on this rank
        free = hardware.free_bytes_for_images(views * network.bytes_per_view + network.bytes_for_weights)
        masks = self.augmenter.uses_masks
        keep = min(len(batches.samples), free // ((3 + masks) * size**2))
        read = shard_reader(batches.samples, size, masks=masks)
        self.images = Images(read, size, hardware, batch=views, keep=keep, masks=masks)
        if settings.epochs:
            self.method.before_training(self._mean_features)
        self._pixels_per_epoch = batches.per_epoch * views * size**2
        self._totals = torch.zeros(3, device=hardware.device)
        # Synchronised batch norm waits for the host, which no graph can hold.
        as_graph = hardware.is_cuda and ranks.count == 1
        self._step = acceleration.CudaGraph(self.step) if as_graph else self.step

    @torch.no_grad()
    def _mean_features(self) -> Tensor:
        """Of the first epoch's images, without augmentation. A label that has none gets zeros."""
        encoder, numbers = deepcopy(self.method.encoder).eval(), np.unique(self._batches.of_epoch(0))
        step = self._batches.size // self._ranks.count
        with self._hardware.autocast():
            parts = self.images.batches(np.split(numbers, range(step, len(numbers), step)))
            features = F.normalize(torch.cat([encoder(self.augmenter.plain(part)).float() for part in parts]))
        sums = features.new_zeros(self._batches.classes, features.shape[1])
        return F.normalize(sums.index_add_(0, self._hardware.upload(self._batches.labels[numbers]), features))

    def state(self) -> dict[str, Tensor]:
        """All that the next epoch depends on. Writing into these tensors restores it."""
        return self.method.state_dict() | self._optimiser.state()

    @torch.no_grad()
    def finish(self) -> None:
        """Average the encoder with its start, so that a few images do not undo it (Wortsman et al. 2022)."""
        samples, prior = self._batches.samples, self._train.start_images
        share = prior / (prior + len(samples) / len(samples.names("object")))
        for name, tensor in self.method.encoder.state_dict().items():
            if self._start and tensor.is_floating_point():
                tensor.lerp_(self._start[name], share)

    def compile_if_it_pays(self, epochs_left: int) -> None:
        if self._hardware.is_gpu and epochs_left * self._pixels_per_epoch >= COMPILE_FROM_PIXELS:
            self.compile()

    def compile(self) -> None:
        """Compile what gains by it. Synchronised batch norm would cut the network's graph at every layer."""
        if acceleration.compiler_works(self._hardware.device):
            self.augmenter.compile()
            if self._ranks.count == 1:
                self._network.compile(dynamic=False)

    def learning_rate(self, step: int) -> float:
        return learning_rate(step, self._total_steps, self._train.lr, self._train.warmup)

    def epoch(self, epoch: int, after_step: Callable[[], None]) -> EpochResult:
        """Train one epoch, counted from 0. The host waits for the device once, at the end."""
        train, steps, upload = self._train, self._batches.per_epoch, self._hardware.upload
        started = time.perf_counter()
        places = self._batches.of_epoch(epoch).reshape(steps, -1)
        mine = self._ranks.local_slice(places.shape[1])
        # Every rank draws for the global batch, so the views are the same for any number of ranks.
        random = np.random.default_rng([train.seed, epoch, 1])
        self._totals.zero_()
        # For backbones with dropout.
        torch.default_generator.manual_seed(hash((train.seed, epoch, self._ranks.rank)) % 2**63)
        for number, images in enumerate(self.images.batches(places[:, mine])):
            draws = self.augmenter.draw(random, places.shape[1], images.shape[-1])[mine]
            rate = np.array(self.learning_rate(epoch * steps + number))
            labels = self._batches.labels[places[number]]
            self._step(images, upload(labels), upload(rate), *self.augmenter.upload(draws))
            after_step()
        finite = torch.stack([weights.isfinite().all() for weights in self.method.parameters()]).all()
        loss, accuracy, mean_spread = torch.where(finite, self._totals / steps, torch.nan).tolist()
        return EpochResult(loss, 100 * accuracy, mean_spread, places.size / (time.perf_counter() - started))

    def step(self, images: Tensor, labels: Tensor, rate: Tensor, *draws: Tensor) -> None:
        """Augment, and update the weights. All that differs between steps is in these tensors."""
        self._totals += self.backward(self.augmenter.apply(images, *draws), labels)
        self._optimiser.step(rate)
        if self._drift:
            self._drift.apply()
        self.method.after_step()

    def backward(self, views: Tensor, labels: Tensor) -> Tensor:
        """Find gradients from this rank's views and all ranks' labels. Returns loss, accuracy, spread."""
        self._optimiser.zero_grad()
        with self._hardware.autocast():
            outputs = self._forward(views)
        outputs = self._ranks.gather(outputs.float())
        loss = self._network.loss(outputs, labels)
        self._optimiser.backward(loss.value)
        return torch.stack([loss.value.detach(), loss.accuracy, spread(outputs.detach())])
