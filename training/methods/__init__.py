"""The ways to train an encoder, each in a module of its own.

To add one, subclass `Method` in a module of the method's name, and list it in `training.settings.METHODS`.
"""

from importlib import import_module

from objectplay.training.methods.method import Method
from objectplay.training.model import make_encoder
from objectplay.training.settings import METHODS, Train


def make_method(settings: Train, classes: int) -> Method:
    """The method that the settings name, around a new encoder. It draws from torch's global seed."""
    module = import_module(f"{__name__}.{settings.method}")
    return getattr(module, METHODS[settings.method].class_name)(make_encoder(), settings, classes)
