"""The other ways to train: the bare model, lightly, and the authors' recipe. Each gives an epoch to time."""

import io
import multiprocessing
import os
from collections.abc import Callable, Iterable

import torch
from PIL import Image
from torch import nn
from torchvision import transforms
from torchvision.models import resnet18

from objectplay.core.parallel import cores
from objectplay.training.data import augment
from objectplay.training.data.batches import Batches
from objectplay.training.data.images import shard_reader
from objectplay.training.data.shards import Samples
from objectplay.training.engine.acceleration import CudaGraph
from objectplay.training.hardware import Hardware
from objectplay.training.methods import make_method
from objectplay.training.methods.simclr import nt_xent
from objectplay.training.settings import Pretraining


def pil_augmentation(size: int) -> transforms.Compose:
    return transforms.Compose(
        [
            transforms.RandomApply([transforms.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            transforms.RandomGrayscale(0.2),
            transforms.RandomCrop(size, padding=round(size * augment.PADDING)),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(augment.MEAN, augment.STD),
        ]
    )


class Views(torch.utils.data.Dataset):
    """One image at a time through PIL, from JPEGs that are in memory and already of the right size."""

    def __init__(self, samples: Samples, size: int, groups: list[list[int]]) -> None:
        self.groups, self.transform, self.jpegs = groups, pil_augmentation(size), {}
        read = shard_reader(samples, size)
        for number in {number for group in groups for number in group}:
            Image.fromarray(read(number)).save(buffer := io.BytesIO(), "JPEG", quality=90)
            self.jpegs[number] = buffer.getvalue()

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, item: int) -> torch.Tensor:
        return torch.stack([self.transform(Image.open(io.BytesIO(self.jpegs[n]))) for n in self.groups[item]])


def _loader(batches: Batches, settings: Pretraining, workers: int, **options) -> Iterable[torch.Tensor]:
    views = Views(batches.samples, settings.image_size, batches.of_epoch(0).reshape(-1, 2).tolist())
    # Forked workers would each hold on to a copy of the other contenders' memory, and spawned ones would
    # import torch one after the other.
    multiprocessing.set_forkserver_preload([__name__])
    options |= {"num_workers": workers, "persistent_workers": True, "multiprocessing_context": "forkserver"}
    return torch.utils.data.DataLoader(views, batches.size, **options)


def _epoch(
    network: nn.Module,
    loss_of: Callable,
    batches: Iterable,
    device: Hardware,
    *,
    tuned: bool,
    replayed: bool = False,
) -> Callable:
    layout = torch.channels_last if tuned else torch.contiguous_format
    network.to(device.device, memory_format=layout)
    optimiser = torch.optim.SGD(network.parameters(), 0.08, 0.9, weight_decay=1e-6, fused=tuned or None)
    scaler = torch.amp.GradScaler(device.device.type, enabled=device.precision == torch.float16)

    last_loss = torch.zeros((), device=device.device)

    def step(views: torch.Tensor) -> None:
        optimiser.zero_grad()
        with device.autocast():
            outputs = network(views)
        loss = loss_of(outputs.float())
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        last_loss.copy_(loss.detach())

    run = CudaGraph(step) if replayed else step

    def epoch() -> float:
        for pairs in batches:
            run(pairs.to(device.device, non_blocking=True).flatten(0, 1).contiguous(memory_format=layout))
        return last_loss.item()

    return epoch


def _our_loss(outputs: torch.Tensor) -> torch.Tensor:
    return nt_xent(outputs, 0.1)[0]


def bare_model(batches: Batches, settings: Pretraining, device: Hardware, *, compiled: bool) -> Callable:
    size, network = settings.image_size, make_method(settings.train, 1)
    views = torch.randn(2 * batches.size, 3, size, size)
    views = views.to(device.device, device.precision, memory_format=torch.channels_last)
    if compiled:
        network.compile(dynamic=False)
    constant = [views.unflatten(0, (-1, 2))] * batches.per_epoch
    return _epoch(network, _our_loss, constant, device, tuned=True, replayed=device.is_cuda)


def _backbone() -> nn.Module:
    return nn.Sequential(*list(resnet18().children())[:-1], nn.Flatten())


def lightly(batches: Batches, settings: Pretraining, device: Hardware, *, compiled: bool) -> Callable:
    os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # or importing it asks a server
    from lightly.loss import NTXentLoss
    from lightly.models.modules import SimCLRProjectionHead

    network = nn.Sequential(_backbone(), SimCLRProjectionHead(512, 512, 128, batch_norm=False))
    if compiled:
        network.compile(dynamic=False)
    loader, loss = _loader(batches, settings, cores(), pin_memory=device.is_gpu), NTXentLoss(0.1)
    return _epoch(network, lambda outputs: loss(outputs[0::2], outputs[1::2]), loader, device, tuned=True)


def authors(batches: Batches, settings: Pretraining, device: Hardware) -> Callable:
    network = nn.Sequential(_backbone(), make_method(settings.train, 1).head)
    loader, fp32 = _loader(batches, settings, 4), Hardware(device.device, torch.float32)
    return _epoch(network, _our_loss, loader, fp32, tuned=False)
