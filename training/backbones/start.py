"""What a run starts from: an architecture, perhaps with weights that have seen other objects."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from objectplay.core.errors import UserError
from objectplay.training.backbones.architecture import Architecture, choose_architecture, published_size
from objectplay.training.backbones.resnet import zero_one_branch
from objectplay.training.backbones.weights import Weights, load_run_weights, published_weights
from objectplay.training.run_record import EncoderRecord, RunRecord, read_any_record, weights_digest
from objectplay.training.settings import RESNET18, Model, Train


@dataclass(frozen=True)
class Start:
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

    def first_encoder(self, settings: Train) -> nn.Module:
        """As it is before the first step. This seeds torch."""
        torch.manual_seed(settings.seed)
        network = self.encoder()
        if self.architecture.name == RESNET18 and settings.zero_init and not self.weights:
            zero_one_branch(network)
        return network


def open_start(model: Model, image_size: int, folder: Path | None) -> Start:
    """Refuses a model or weights that cannot be used. `folder` is where model.weights points, if anywhere."""
    files = weights_digest(folder)
    if folder is None or (folder / "model.safetensors").is_file():
        architecture = choose_architecture(model.backbone, image_size)
        if model.weights == "none":
            return Start(architecture)
        return Start(
            architecture,
            published_weights(architecture, folder and folder / "model.safetensors"),
            published_size(architecture),
            files,
        )
    record = read_any_record(folder / "run.json")
    if record.architecture.partition(".")[0] != model.backbone.partition(".")[0]:
        raise UserError(
            f"model.weights: {folder} holds a {record.architecture}, which does not fit model.backbone "
            f"{model.backbone}. Set model.backbone to {record.architecture}."
        )
    architecture = architecture_of(record)
    resized = choose_architecture(record.architecture, image_size)
    if not architecture.arguments and not resized.arguments:
        architecture = Architecture(record.architecture, resized.image_size, record.mean, record.std)
    network = architecture.build()
    load_run_weights(network, architecture, folder / "encoder.pt")
    return Start(
        architecture,
        network.state_dict(),
        record.image_size,
        files,
        record if isinstance(record, RunRecord) else None,
    )


def architecture_of(record: EncoderRecord) -> Architecture:
    return Architecture(record.architecture, record.image_size, record.mean, record.std, record.arguments)
