"""An epoch of training, and the state that passes from one epoch to the next."""

import math
import time
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from objectplay.training.data import augment
from objectplay.training.data.batches import Batches
from objectplay.training.data.images import Images, shard_reader
from objectplay.training.engine import acceleration
from objectplay.training.engine.history import EpochResult
from objectplay.training.engine.ranks import Ranks
from objectplay.training.hardware import Hardware
from objectplay.training.methods import make_method
from objectplay.training.settings import Pretraining

# Compiling pays for itself in a run of this many pixels, over all its views on one rank.
COMPILE_FROM_PIXELS = 5e10


def learning_rate(step: int, total_steps: int, peak: float, warmup: float) -> float:
    """A linear warm-up over that share of the steps, then a cosine."""
    rising = math.ceil(warmup * total_steps)
    if step < rising:
        return peak * (step + 1) / rising
    return peak * (1 + math.cos(math.pi * (step - rising) / (total_steps - rising))) / 2


def spread(outputs: Tensor) -> Tensor:
    """The standard deviation of the normalised outputs: near 1 if they point every way, 0 if collapsed."""
    return F.normalize(outputs.float(), dim=1).var(dim=0, correction=0).sum().sqrt()


class Trainer:
    """A method with its optimiser. An epoch's result depends only on `state()` and the epoch's number."""

    def __init__(self, batches: Batches, settings: Pretraining, hardware: Hardware, ranks: Ranks) -> None:
        self._batches, self._hardware, self._ranks = batches, hardware, ranks
        self._train = train = settings.canonical().train
        self._total_steps, size = settings.epochs * batches.per_epoch, settings.image_size
        torch.manual_seed(train.seed)
        self.method = make_method(train, batches.classes)
        self.method.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._forward = ranks.data_parallel(self.method, hardware)
        self._optimiser = torch.optim.SGD(
            self.method.parameters(), train.lr, train.momentum, weight_decay=train.weight_decay, fused=True
        )
        for weights in self.method.parameters():  # so that the state has the same tensors from the start
            self._optimiser.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
        self._scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == torch.float16)
        self.augmenter = augment.Augmenter(hardware)

        views = batches.size * batches.views // ranks.count  # in a step, on this rank
        keep = min(len(batches.samples), hardware.room_for_images(views * size**2) // (3 * size**2))
        self.images = Images(shard_reader(batches.samples, size), size, hardware, batch=views, keep=keep)
        self._pixels_per_epoch = batches.per_epoch * views * size**2
        self._totals = torch.zeros(3, device=hardware.device)
        # Synchronised batch norm waits for the host, which no graph can hold.
        as_graph = hardware.is_cuda and ranks.count == 1
        self._step = acceleration.CudaGraph(self.step) if as_graph else self.step

    def state(self) -> dict[str, Tensor]:
        """All that the next epoch depends on. Writing into these tensors restores it.

        The fp16 loss scale is not among them, as it finds its level again within a few steps.
        """
        momenta = {
            f"momentum.{name}": self._optimiser.state[weights]["momentum_buffer"]
            for name, weights in self.method.named_parameters()
        }
        return self.method.state_dict() | momenta

    def compile_if_it_pays(self, epochs_left: int) -> None:
        if self._hardware.is_gpu and epochs_left * self._pixels_per_epoch >= COMPILE_FROM_PIXELS:
            self.compile()

    def compile(self) -> None:
        """Compile what gains by it. Synchronised batch norm would cut the network's graph at every layer."""
        if acceleration.compiler_works(self._hardware.device):
            self.augmenter.compile()
            if self._ranks.count == 1:
                self.method.compile(dynamic=False)

    def epoch(self, epoch: int, after_step: Callable[[], None]) -> EpochResult:
        """Train one epoch, counted from 0. The host waits for the device once, at the end."""
        train, steps, upload = self._train, self._batches.per_epoch, self._hardware.upload
        started = time.perf_counter()
        places = self._batches.of_epoch(epoch).reshape(steps, -1)
        mine = self._ranks.local_slice(places.shape[1])
        # Every rank draws for the global batch, so the views are the same for any number of ranks.
        random = np.random.default_rng([train.seed, epoch, 1])
        self._totals.zero_()
        for number, images in enumerate(self.images.batches(places[:, mine])):
            draws = augment.draw(random, places.shape[1], images.shape[-1])[mine]
            rate = np.array(learning_rate(epoch * steps + number, self._total_steps, train.lr, train.warmup))
            labels = self._batches.labels[places[number]]
            self._step(images, upload(labels), upload(rate), *self.augmenter.upload(draws))
            after_step()
        finite = torch.stack([weights.isfinite().all() for weights in self.method.parameters()]).all()
        loss, accuracy, mean_spread = torch.where(finite, self._totals / steps, torch.nan).tolist()
        return EpochResult(loss, 100 * accuracy, mean_spread, places.size / (time.perf_counter() - started))

    def step(self, images: Tensor, labels: Tensor, rate: Tensor, *draws: Tensor) -> None:
        """Augment, and update the weights. All that differs between steps is in these tensors."""
        self._optimiser.param_groups[0]["lr"] = rate.float() if self._hardware.is_gpu else rate.item()
        self._totals += self.backward(self.augmenter.apply(images, *draws), labels)
        self._scaler.step(self._optimiser)
        self._scaler.update()

    def backward(self, views: Tensor, labels: Tensor) -> Tensor:
        """Find gradients from this rank's views and all ranks' labels. Returns loss, accuracy, spread."""
        self._optimiser.zero_grad()
        with self._hardware.autocast():
            outputs = self._forward(views)
        outputs = self._ranks.gather(outputs.float())
        loss = self.method.loss(outputs, labels)
        self._scaler.scale(loss.value).backward()
        return torch.stack([loss.value.detach(), loss.accuracy, spread(outputs.detach())])
