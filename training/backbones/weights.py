"""Reading an encoder's weights from a run, from a safetensors file or from the Hugging Face hub."""

import pickle
from pathlib import Path

import torch
from torch import Tensor, nn

from objectplay.core.errors import UserError
from objectplay.training.backbones.architecture import Architecture
from objectplay.training.settings import RESNET18

Weights = dict[str, Tensor]


def load_run_weights(network: nn.Module, architecture: Architecture, path: Path) -> None:
    """From an encoder.pt. Nothing in the file is executed."""
    if not path.is_file():
        raise UserError(f"{path} is missing. Give the folder of a finished `objectplay pretrain`.")
    try:
        weights = torch.load(path, map_location="cpu", weights_only=True)
        if architecture.name == RESNET18:  # torchvision's own files have its classifier too
            weights = {name: value for name, value in weights.items() if not name.startswith("fc.")}
        network.load_state_dict(weights)
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, OSError, TypeError):
        kind = "ResNet-18" if architecture.name == RESNET18 else architecture.name
        raise UserError(f"{path} is damaged, or is not a plain state dict of a {kind}.") from None


def published_weights(architecture: Architecture, file: Path | None) -> Weights:
    """The weights that timm names for the model, or those in a safetensors file of timm's form."""
    import timm

    name = architecture.name
    config = timm.get_pretrained_cfg(name)
    if not (file or (config and config.has_weights)):
        raise UserError(f"model.weights: timm has no pretrained weights for {name}. Choose another backbone.")
    try:
        overlay = {"file": str(file), "custom_load": False} if file else None
        model = timm.create_model(
            name,
            pretrained=True,
            num_classes=0,
            pretrained_cfg_overlay=overlay,
            **architecture.arguments,  # type: ignore[arg-type]
        )
    except MemoryError:
        raise
    except Exception as error:  # the hub's client, safetensors and torch each have their own types
        reason = " ".join(str(error).split())[:200]
        if file:
            raise UserError(f"model.weights: {file} is damaged, or does not fit {name} ({reason}).") from None
        raise UserError(
            f"model.weights: the weights of {name} cannot be downloaded ({reason}). Connect to the Hugging "
            "Face hub, or set model.weights to a folder that holds their model.safetensors."
        ) from None
    return model.state_dict()
