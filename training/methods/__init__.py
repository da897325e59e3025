"""The ways to train an encoder, each in a module of its own.

To add one, subclass `Method` in a module of the method's name, and list it in `training.settings.METHODS`.
"""

from importlib import import_module

from torch import nn

from objectplay.training.methods.method import Method, Widths
from objectplay.training.settings import METHODS, Train


def make_method(encoder: nn.Module, settings: Train, widths: Widths) -> Method:
    """The method that the settings name, around this encoder. Its head draws from torch's global seed."""
    module = import_module(f"{__name__}.{settings.method}")
    return getattr(module, METHODS[settings.method].class_name)(encoder, settings, widths)
