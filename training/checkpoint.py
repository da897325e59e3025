"""Checkpoints: plain tensors, written whole or not at all, and only ever resumed by the same run."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from common.console import say
from common.errors import UserError
from common.files import atomic


def portable(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}


def save(path: Path, tensors: dict[str, torch.Tensor], identity: str = "") -> None:
    try:
        with atomic(path) as partial:
            save_file(portable(tensors), partial, {"identity": identity})
    except SafetensorError as error:
        raise UserError(f"{path} cannot be written: {error}") from None


def restore(path: Path, tensors: dict[str, torch.Tensor], identity: str) -> None:
    """Fill the tensors from the checkpoint, if there is one with this identity."""
    if not path.exists():
        return
    try:
        with safe_open(path, "pt") as file:
            if file.metadata() != {"identity": identity}:
                say("The checkpoint is of other settings or shards. Starting afresh.")
                return
            stored = {name: file.get_tensor(name) for name in tensors}
    except SafetensorError:
        say("The checkpoint is damaged. Starting afresh.")
        return
    for name, tensor in tensors.items():
        tensor.copy_(stored[name])
