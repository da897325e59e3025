"""An epoch of training, and the state that passes from one epoch to the next."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from training import acceleration, augment
from training.hardware import Hardware
from training.images import Images, shard_reader
from training.loss import cross_entropy, nt_xent, spread
from training.model import make_network
from training.plan import Plan
from training.ranks import Ranks

# Compiling pays for itself in a run of this many pixels, over all its views on one rank.
COMPILE_FROM_PIXELS = 5e10


def learning_rate(step: int, total_steps: int, peak: float, warmup: float) -> float:
    """A linear warm-up over that share of the steps, then a cosine."""
    rising = math.ceil(warmup * total_steps)
    if step < rising:
        return peak * (step + 1) / rising
    return peak * (1 + math.cos(math.pi * (step - rising) / (total_steps - rising))) / 2


class Trainer:
    def __init__(self, plan: Plan, hardware: Hardware, ranks: Ranks) -> None:
        self.plan, self.hardware, self.ranks = plan, hardware, ranks
        train, size = plan.settings.train, plan.settings.image_size
        torch.manual_seed(train.seed)
        self.network = make_network(train.method, len(plan.shards.index["classes"]))
        self.network.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._forward = ranks.spread(self.network, hardware)
        self._optimiser = torch.optim.SGD(
            self.network.parameters(), train.lr, train.momentum, weight_decay=train.weight_decay, fused=True
        )
        for weights in self.network.parameters():  # so that the state has the same tensors from the start
            self._optimiser.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
        self._scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == torch.float16)
        self.augmenter = augment.Augmenter(hardware)
        self._labels = plan.samples["class_id"] if train.method == "supervised" else plan.groups

        self.views_per_step = plan.batches(0)[0].size
        batch = self.views_per_step // ranks.count
        keep = min(len(plan.samples), hardware.room_for_images(batch * size**2) // (3 * size**2))
        self.images = Images(shard_reader(plan.samples, size), size, hardware, batch=batch, keep=keep)
        self.pixels_per_epoch = plan.steps_per_epoch * batch * size**2
        self._totals = torch.zeros(3, device=hardware.device)
        # Synchronised batch norm waits for the host, which no graph can hold.
        replay = hardware.is_cuda and ranks.count == 1
        self._step = acceleration.Replayed(self.step) if replay else self.step

    def state(self) -> dict[str, Tensor]:
        """All that the next epoch depends on. Writing into these tensors restores it.

        The fp16 loss scale is not among them, as it finds its level again within a few steps.
        """
        momenta = {
            f"momentum.{name}": self._optimiser.state[weights]["momentum_buffer"]
            for name, weights in self.network.named_parameters()
        }
        return self.network.state_dict() | momenta

    def compile(self) -> None:
        """Compile what gains by it. Synchronised batch norm would cut the network's graph at every layer."""
        if acceleration.compiler_works(self.hardware.device):
            self.augmenter.compile()
            if self.ranks.count == 1:
                self.network.compile(dynamic=False)

    def epoch(self, epoch: int, after_step: Callable[[], None]) -> list[float]:
        """Train one epoch, from 0. Returns its mean loss, accuracy and spread.

        The loss is NaN if any weight has stopped being finite.
        """
        plan, train, upload = self.plan, self.plan.settings.train, self.hardware.upload
        batches = plan.batches(epoch).reshape(plan.steps_per_epoch, -1)
        mine = self.ranks.share(batches.shape[1])
        # Every rank draws for the global batch, so the views are the same for any number of ranks.
        random = np.random.default_rng([train.seed, epoch, 1])
        steps_before, total_steps = epoch * plan.steps_per_epoch, plan.settings.epochs * plan.steps_per_epoch
        self._totals.zero_()
        for number, images in enumerate(self.images.batches(batches[:, mine])):
            draws = augment.draw(random, batches.shape[1], images.shape[-1])[mine]
            rate = np.array(learning_rate(steps_before + number, total_steps, train.lr, train.warmup))
            labels = self._labels[batches[number]]
            self._step(images, upload(labels), upload(rate), *self.augmenter.upload(draws))
            after_step()
        finite = torch.stack([weights.isfinite().all() for weights in self.network.parameters()]).all()
        means = torch.where(finite, self._totals / plan.steps_per_epoch, torch.nan)
        return means.tolist()  # the epoch's one wait for the device

    def step(self, images: Tensor, labels: Tensor, rate: Tensor, *draws: Tensor) -> None:
        """Augment, and update the weights. All that differs between steps is in these tensors."""
        self._optimiser.param_groups[0]["lr"] = rate.float() if self.hardware.is_gpu else rate.item()
        self._totals += self.backward(self.augmenter.apply(images, *draws), labels)
        self._scaler.step(self._optimiser)
        self._scaler.update()

    def backward(self, views: Tensor, labels: Tensor) -> Tensor:
        """Find the gradients from this rank's views and the global batch's labels."""
        train = self.plan.settings.train
        self._optimiser.zero_grad()
        with self.hardware.autocast():
            outputs = self._forward(views)
        outputs = self.ranks.gather(outputs.float())
        if train.method == "supervised":
            loss, accuracy = cross_entropy(outputs, labels)
        else:
            ignored = labels if train.false_negatives == "ignore" else None
            loss, accuracy = nt_xent(outputs, train.temperature, ignored)
        self._scaler.scale(loss).backward()
        return torch.stack([loss.detach(), accuracy, spread(outputs.detach())])
