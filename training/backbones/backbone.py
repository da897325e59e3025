"""The backbone that a run starts from: an architecture, perhaps with pretrained weights."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from objectplay.core.errors import UserError
from objectplay.training.backbones.architecture import Architecture, choose_architecture, published_size
from objectplay.training.backbones.resnet import zero_one_branch
from objectplay.training.run_record import RunRecord, read_any_record, weights_digest
from objectplay.training.settings import RESNET18, Model, Train

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Backbone:
    architecture: Architecture
    weights: Weights | None = None
    trained_size: int = 0  # the side of the images that they were trained on, if the network takes it
    digest: str = ""  # of the files that they came from, unless those are the hub's
    parent: RunRecord | None = None  # the run that made the weights

    def encoder(self) -> nn.Module:
        network = self.architecture.build()
        if self.weights:
            network.load_state_dict(self.weights)
        return network

    def initial_encoder(self, settings: Train) -> nn.Module:
        """As it is before the first step. This seeds torch."""
        torch.manual_seed(settings.seed)
        network = self.encoder()
        if self.architecture.name == RESNET18 and settings.zero_init and not self.weights:
            zero_one_branch(network)
        return network


def load_backbone(model: Model, image_size: int, folder: Path | None) -> Backbone:
    """Refuses a model or weights that cannot be used. `folder` is where model.weights points, if anywhere."""
    record = read_any_record(folder / "run.json") if folder and (folder / "run.json").exists() else None
    files, parent = weights_digest(folder), record if isinstance(record, RunRecord) else None
    if folder is None or record is None or (folder / "model.safetensors").is_file():
        architecture = choose_architecture(model.backbone, image_size)
        if model.weights == "none":
            return Backbone(architecture)
        weights = published_weights(architecture, folder and folder / "model.safetensors")
        return Backbone(architecture, weights, published_size(architecture), files, parent)
    if record.architecture.partition(".")[0] != model.backbone.partition(".")[0]:
        raise UserError(
            f"model.weights: {folder} holds a {record.architecture}, which does not fit model.backbone "
            f"{model.backbone}. Set model.backbone to {record.architecture}."
        )
    architecture = Architecture.read(folder / "run.json")
    resized = choose_architecture(record.architecture, image_size)
    if not architecture.arguments and not resized.arguments:
        architecture = architecture.model_copy(update={"image_size": resized.image_size})
    return Backbone(
        architecture, trained_network(architecture, folder).state_dict(), record.image_size, files, parent
    )


def trained_network(architecture: Architecture, run: Path) -> nn.Module:
    """In eval mode, with the weights of the run's encoder.pt. Nothing in that file is executed."""
    network, path = architecture.build().eval(), run / "encoder.pt"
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
    return network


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
