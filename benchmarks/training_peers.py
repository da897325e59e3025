"""The other ways to train: the bare model, lightly, and the authors' recipe. Each gives an epoch to time."""

import io
import multiprocessing
import os
from collections.abc import Callable, Iterable
from copy import deepcopy

import torch
from PIL import Image
from torch import nn
from torchvision import transforms
from torchvision.models import resnet18

from objectplay.core.parallel import cores
from objectplay.training.backbones.architecture import IMAGENET_MEAN, IMAGENET_STD
from objectplay.training.backbones.backbone import Backbone
from objectplay.training.data.batches import Batches
from objectplay.training.data.images import shard_reader
from objectplay.training.data.shards import Samples
from objectplay.training.engine.acceleration import CudaGraph
from objectplay.training.engine.network import make_network
from objectplay.training.engine.optimiser import Optimiser
from objectplay.training.hardware import Hardware
from objectplay.training.methods.method import projection_head
from objectplay.training.methods.simclr import nt_xent
from objectplay.training.settings import Augment, Pretraining, Train


def pil_augmentation(size: int, settings: Augment) -> transforms.Compose:
    jitter = transforms.ColorJitter(settings.brightness, settings.contrast, settings.saturation, settings.hue)
    ratios = (1 / (1 + settings.stretch), 1 + settings.stretch)
    return transforms.Compose(
        [
            *([transforms.RandomResizedCrop(size, (1 - settings.crop, 1), ratios)] if settings.crop else []),
            transforms.RandomApply([jitter], p=settings.jitter),
            transforms.RandomGrayscale(settings.grayscale),
            *([transforms.RandomCrop(size, padding=round(size * settings.shift))] if settings.shift else []),
            transforms.RandomHorizontalFlip(settings.flip),
            transforms.ToTensor(),
            transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD),
        ]
    )


class Views(torch.utils.data.Dataset):
    """One image at a time through PIL, from JPEGs that are in memory and already of the right size."""

    def __init__(self, samples: Samples, size: int, groups: list[list[int]], settings: Augment) -> None:
        self.groups, self.transform, self.jpegs = groups, pil_augmentation(size, settings), {}
        read = shard_reader(samples, size)
        for number in {number for group in groups for number in group}:
            Image.fromarray(read(number)).save(buffer := io.BytesIO(), "JPEG", quality=90)
            self.jpegs[number] = buffer.getvalue()

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, item: int) -> torch.Tensor:
        return torch.stack([self.transform(Image.open(io.BytesIO(self.jpegs[n]))) for n in self.groups[item]])


def _loader(batches: Batches, settings: Pretraining, workers: int, **options) -> Iterable[torch.Tensor]:
    groups = batches.of_epoch(0).reshape(-1, batches.views).tolist()
    views = Views(batches.samples, settings.image_size, groups, settings.augment)
    # Forked workers would each hold on to a copy of the other contenders' memory, and spawned ones would
    # import torch one after the other.
    multiprocessing.set_forkserver_preload([__name__])
    options |= {"num_workers": workers, "persistent_workers": True, "multiprocessing_context": "forkserver"}
    return torch.utils.data.DataLoader(views, batches.size, **options)


def _epoch(
    network: nn.Module,
    loss_of: Callable,
    batches: Iterable,
    settings: Train,
    device: Hardware,
    *,
    layout: torch.memory_format = torch.channels_last,
    as_graph: bool = False,
) -> Callable:
    """All contenders get our optimiser, so that they do the same arithmetic."""
    network.to(device.device, memory_format=layout)
    optimiser, rate = (
        Optimiser(network, settings, device),
        torch.tensor(settings.lr / 10, device=device.device),
    )
    last_loss = torch.zeros((), device=device.device)

    def step(views: torch.Tensor) -> None:
        optimiser.zero_grad()
        with device.autocast():
            outputs = network(views)
        loss = loss_of(outputs.float())
        optimiser.backward(loss)
        optimiser.step(rate)
        getattr(network, "after_step", lambda: None)()
        last_loss.copy_(loss.detach())

    run = CudaGraph(step) if as_graph else step

    def epoch() -> float:
        for pairs in batches:
            run(pairs.to(device.device, non_blocking=True).flatten(0, 1).contiguous(memory_format=layout))
        return last_loss.item()

    return epoch


def _labels(batches: Batches, device: Hardware) -> torch.Tensor:
    return torch.arange(batches.size * batches.views, device=device.device) % batches.classes


def bare_model(
    batches: Batches, backbone: Backbone, settings: Pretraining, device: Hardware, *, compiled: bool
) -> Callable:
    size, method = settings.image_size, make_network(backbone, settings.train, batches.classes).method
    views = torch.randn(batches.views * batches.size, 3, size, size)
    views = views.to(device.device, device.precision, memory_format=torch.channels_last)
    if compiled:
        method.compile(dynamic=False)
    constant, labels = [views.unflatten(0, (-1, batches.views))] * batches.per_epoch, _labels(batches, device)
    return _epoch(
        method,
        lambda outputs: method.loss(outputs, labels).value,
        constant,
        settings.train,
        device,
        as_graph=device.is_cuda,
    )


def _projected(settings: Train) -> nn.Module:
    return nn.Sequential(*list(resnet18().children())[:-1], nn.Flatten(), projection_head(512, settings))


class _LightlyBYOL(nn.Module):
    def __init__(self, settings: Train) -> None:
        from lightly.models.modules import BYOLPredictionHead

        super().__init__()
        width = settings.head_outputs if settings.head_layers else 512
        self.online, self.momentum = _projected(settings), settings.target_momentum
        self.predictor = BYOLPredictionHead(width, settings.head_width, width)
        self.target = deepcopy(self.online).requires_grad_(False)

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        return torch.stack([self.predictor(self.online(views)), self.target(views)])

    def after_step(self) -> None:
        from lightly.models.utils import update_momentum

        update_momentum(self.online, self.target, self.momentum)


def lightly(batches: Batches, settings: Pretraining, device: Hardware, *, compiled: bool) -> Callable:
    """lightly's loss on torchvision's network and transforms. For `supervised`, torch's own loss."""
    os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # or importing it asks a server
    from lightly.loss import NegativeCosineSimilarity, NTXentLoss, VICRegLoss

    train, cosine, labels = settings.train, NegativeCosineSimilarity(), _labels(batches, device)
    contrast, vicreg = NTXentLoss(train.temperature), VICRegLoss()
    make, loss_of = {
        "simclr": (_projected, lambda out: contrast(out[0::2], out[1::2])),
        "vicreg": (_projected, lambda out: vicreg(out[0::2], out[1::2])),
        "byol": (
            _LightlyBYOL,
            lambda out: cosine(out[0, 0::2], out[1, 1::2]) + cosine(out[0, 1::2], out[1, 0::2]),
        ),
        "supervised": (
            lambda _: resnet18(num_classes=batches.classes),
            lambda out: nn.functional.cross_entropy(out, labels),
        ),
    }[train.method]
    network = make(train)
    if compiled:
        network.compile(dynamic=False)
    return _epoch(
        network, loss_of, _loader(batches, settings, cores(), pin_memory=device.is_gpu), train, device
    )


def authors(batches: Batches, settings: Pretraining, device: Hardware) -> Callable:
    return _epoch(
        _projected(settings.train),
        lambda outputs: nt_xent(outputs, settings.train.temperature).value,
        _loader(batches, settings, 4),
        settings.train,
        Hardware(device.device, torch.float32),
        layout=torch.contiguous_format,
    )
