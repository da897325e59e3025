"""From videos of objects to WebDataset shards, an encoder and its evaluation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from objectplay.core.errors import UserError

if TYPE_CHECKING:
    from objectplay.training.data.pair_dataset import PairDataset
    from objectplay.training.data.stream import stream_pairs
    from objectplay.training.evaluation.embed import load_encoder

__all__ = ["PairDataset", "UserError", "load_encoder", "stream_pairs"]
_MODULES = {
    "PairDataset": "data.pair_dataset",
    "stream_pairs": "data.stream",
    "load_encoder": "evaluation.embed",
}


def __getattr__(name: str) -> Any:
    """These import torch, so each is loaded when it is first used."""
    if name not in _MODULES:
        raise AttributeError(f"module 'objectplay' has no attribute {name!r}")
    try:
        return getattr(import_module(f"objectplay.training.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        raise ImportError(f"{name} needs {error.name}. Install objectplay with its [train] extra.") from error


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
