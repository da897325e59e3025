"""The processes that torchrun starts, and what passes between them."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import nn

from objectplay.training.hardware import Hardware


@dataclass(frozen=True)
class Ranks:
    """This process's place among those that train together."""

    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        """Only the main rank reads the checkpoint, reports and writes."""
        return self.rank == 0

    def local_slice(self, length: int) -> slice:
        """This rank's part of a global batch."""
        return slice(self.rank * length // self.count, (self.rank + 1) * length // self.count)

    def data_parallel(self, network: nn.Module, hardware: Hardware) -> nn.Module:
        """The network with its gradients, and on GPUs its batch norm, synchronised between ranks."""
        if self.count == 1:
            return network
        if hardware.is_gpu:
            network = synchronise_batch_norm(network)
        return nn.parallel.DistributedDataParallel(network)

    def gather(self, outputs: torch.Tensor) -> torch.Tensor:
        """The outputs of all ranks, in order.

        Every rank computes the whole loss from these, and so finds the whole gradient of its own
        outputs, as anchors, positives and negatives alike. Those gradients have to be summed, and
        DistributedDataParallel averages, hence the factor.
        """
        if self.count == 1:
            return outputs
        parts = [torch.empty_like(outputs) for _ in range(self.count)]
        dist.all_gather(parts, outputs.detach().contiguous())
        outputs.register_hook(lambda gradient: gradient * self.count)
        parts[self.rank] = outputs
        return torch.cat(parts)

    def broadcast(self, tensors: Iterable[torch.Tensor], hardware: Hardware) -> None:
        """Overwrite the tensors with the main rank's."""
        if self.count > 1:
            for tensor in tensors:
                sent = tensor.to(hardware.device).contiguous()
                dist.broadcast(sent, src=0)
                tensor.copy_(sent)


def synchronise_batch_norm(network: nn.Module) -> nn.Module:
    """timm's batch norms may hold an activation, which torch's own conversion would drop."""
    if timm := sys.modules.get("timm"):
        return timm.layers.convert_sync_batchnorm(network)
    return nn.SyncBatchNorm.convert_sync_batchnorm(network)


@contextmanager
def process_group(hardware: Hardware) -> Iterator[Ranks]:
    """Join the other processes that torchrun has started, if there are any."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks()
        return
    dist.init_process_group("nccl" if hardware.is_gpu else "gloo")
    yield Ranks(dist.get_rank(), dist.get_world_size())
    # Not after an error: this waits for the other ranks, which then wait for this one in a collective.
    dist.destroy_process_group()
