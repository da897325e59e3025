"""From videos of objects to WebDataset shards, an encoder and its evaluation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from objectplay.core.errors import UserError

if TYPE_CHECKING:
    from objectplay.recognition.recogniser import load_recogniser
    from objectplay.training.data.pair_dataset import PairDataset
    from objectplay.training.data.stream import stream_pairs
    from objectplay.training.evaluation.embed import load_encoder

__all__ = ["PairDataset", "UserError", "load_encoder", "load_recogniser", "stream_pairs"]
_MODULES = {
    "PairDataset": "training.data.pair_dataset",
    "stream_pairs": "training.data.stream",
    "load_encoder": "training.evaluation.embed",
    "load_recogniser": "recognition.recogniser",
}


def __getattr__(name: str) -> Any:
    """These import torch or ONNX Runtime, so each is loaded when it is first used."""
    if name not in _MODULES:
        raise AttributeError(f"module 'objectplay' has no attribute {name!r}")
    try:
        return getattr(import_module(f"objectplay.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        raise ImportError(f"{name} needs {error.name}. Install objectplay with its [train] extra.") from error


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
