"""Saving tensors: a run's checkpoint, and its weights."""

import io
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from objectplay.core.atomic import atomic
from objectplay.core.cache import Cache
from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.training.backbones.resnet import whole_state
from objectplay.training.methods.method import Method


def portable(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}


def save_tensors(path: Path, tensors: dict[str, torch.Tensor]) -> None:
    try:
        with atomic(path) as partial:
            save_file(portable(tensors), partial)
    except SafetensorError as error:
        raise UserError(f"{path} cannot be written: {error}") from None


def save_checkpoint(state: dict[str, torch.Tensor], cache: Cache, identity: str) -> None:
    save_tensors(file := cache.folder / "checkpoint", state)
    cache.add(identity, file)
    file.unlink()


def restore_checkpoint(state: dict[str, torch.Tensor], cache: Cache, identity: str) -> None:
    """Fill the tensors, if the run with this identity has a checkpoint that is whole."""
    if file := cache.get(identity):
        for name, tensor in load_file(file).items():
            state[name].copy_(tensor)
    elif cache.unlinked():
        say("The checkpoint is damaged, or of other settings, shards or code. Starting afresh.")


def save_weights(method: Method, out: Path) -> None:
    weights = io.BytesIO()  # torch itself would not say that the disk is full
    torch.save(portable(whole_state(method.encoder)), weights)
    (out / "encoder.pt").write_bytes(weights.getbuffer())
    save_tensors(out / "head.safetensors", method.head.state_dict())
