"""The processes that torchrun starts, and what passes between them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import nn

from training.hardware import Hardware


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader reads the checkpoint, reports and writes."""
        return self.rank == 0

    def share(self, length: int) -> slice:
        """This rank's part of a global batch."""
        return slice(self.rank * length // self.count, (self.rank + 1) * length // self.count)

    def spread(self, network: nn.Module, hardware: Hardware) -> nn.Module:
        if self.count == 1:
            return network
        if hardware.is_gpu:
            network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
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

    def follow_leader(self, tensors: Iterable[torch.Tensor], hardware: Hardware) -> None:
        """Overwrite the tensors with the leader's."""
        if self.count > 1:
            for tensor in tensors:
                sent = tensor.to(hardware.device).contiguous()
                dist.broadcast(sent, src=0)
                tensor.copy_(sent)


@contextmanager
def join(hardware: Hardware) -> Iterator[Ranks]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks()
        return
    dist.init_process_group("nccl" if hardware.is_gpu else "gloo")
    yield Ranks(dist.get_rank(), dist.get_world_size())
    # Not after an error: this waits for the other ranks, which then wait for this one in a collective.
    dist.destroy_process_group()
