"""Checkpoints: plain tensors, written whole or not at all, and only ever resumed by the same run."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import atomic


def portable(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}


def save_tensors(path: Path, tensors: dict[str, torch.Tensor], identity: str = "") -> None:
    try:
        with atomic(path) as partial:
            save_file(portable(tensors), partial, {"identity": identity})
    except SafetensorError as error:
        raise UserError(f"{path} cannot be written: {error}") from None


@dataclass
class Checkpoint:
    """A file that holds the present values of these tensors."""

    path: Path
    tensors: dict[str, torch.Tensor]
    identity: str  # a digest of the run's settings and shards
    optional: tuple[str, ...] = ()  # the tensors that an earlier release's file lacks

    def save(self) -> None:
        save_tensors(self.path, self.tensors, self.identity)

    def restore(self) -> None:
        """Fill the tensors from the file, if it is there and has this identity."""
        if not self.path.exists():
            return
        try:
            with safe_open(self.path, "pt") as file:
                if file.metadata() != {"identity": self.identity}:
                    say("The checkpoint is of other settings or shards. Starting afresh.")
                    return
                absent = set(self.optional) - set(file.keys())
                stored = {name: file.get_tensor(name) for name in self.tensors.keys() - absent}
        except SafetensorError:
            say("The checkpoint is damaged. Starting afresh.")
            return
        for name, tensor in stored.items():
            self.tensors[name].copy_(tensor)
