"""The network that a run trains: its method, around the encoder that it starts from."""

from dataclasses import dataclass

import torch
from torch import nn

from objectplay.training.backbones.backbone import Backbone
from objectplay.training.backbones.resnet import STEP_BYTES_PER_PIXEL, crop_kernels
from objectplay.training.methods import make_method
from objectplay.training.methods.method import Method, Widths
from objectplay.training.settings import RESNET18, Train

COPIES_OF_WEIGHTS = 6  # themselves, a half-precision copy, gradients, two moments, and a target network


@dataclass(frozen=True)
class Network:
    method: Method
    bytes_per_view: int  # that a step needs, in half precision
    bytes_for_weights: int  # beyond what ResNet-18 needs


def make_network(backbone: Backbone, settings: Train, classes: int) -> Network:
    """On the CPU, in training mode, with the weights that the seed gives."""
    encoder, size = backbone.initial_encoder(settings), backbone.architecture.image_size
    widths = Widths(backbone.architecture.feature_width(encoder), classes)
    if backbone.architecture.name == RESNET18:
        view_bytes, weight_bytes = STEP_BYTES_PER_PIXEL * size**2, 0
        if settings.optimiser != "sgd":  # the paper's decays the whole kernels
            crop_kernels(encoder, size)
    else:
        view_bytes = _trial_step(encoder, size)
        weight_bytes = COPIES_OF_WEIGHTS * sum(weights.nbytes for weights in encoder.parameters())
    method = make_method(encoder, settings, widths).train()
    for module in method.modules() if settings.frozen_norm else ():
        if isinstance(module, nn.BatchNorm2d):
            module.eval()
    return Network(method, view_bytes, weight_bytes)


def _trial_step(encoder: nn.Module, size: int) -> int:
    """The bytes that one image leaves for the backward pass in fp32, which is a safe bound in half precision.

    Weights that get no gradient are frozen, as several ranks would wait for theirs.
    """
    weights = {parameter.untyped_storage().data_ptr() for parameter in encoder.parameters()}
    saved = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        features = encoder.eval()(torch.zeros(1, 3, size, size))
    features.sum().backward()
    for parameter in encoder.parameters():
        parameter.requires_grad_(parameter.grad is not None)
    encoder.zero_grad()
    return sum(count for address, count in saved.items() if address not in weights)
