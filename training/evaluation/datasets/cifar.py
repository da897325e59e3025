"""CIFAR-10 and CIFAR-100, as their makers distribute them."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from objectplay.core.errors import UserError

# By the file that names the classes: its key, the labels' key, and the training and test files.
LAYOUTS = {
    "batches.meta": ("label_names", "labels", [f"data_batch_{n}" for n in range(1, 6)], ["test_batch"]),
    "meta": ("fine_label_names", "fine_labels", ["train"], ["test"]),
}
_ARRAY_PARTS = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.numeric", "_frombuffer"),
    ("_codecs", "encode"),
}


class _ArraysOnly(pickle.Unpickler):
    """The files are pickles. This builds arrays from them and can call nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return super().find_class(module, name)


def read(folder: Path, meta: str) -> tuple[np.ndarray, list[str], list[str]]:
    """The images as N × 32 × 32 × RGB, and the class and the split of each."""
    names_key, labels_key, train, test = LAYOUTS[meta]
    path = folder / meta
    pixels, classes, splits = [], [], []
    try:
        names = [_text(name) for name in _load(path)[names_key]]
        for path in (folder / name for name in train + test):
            batch = _load(path)
            pixels.append(batch["data"].reshape(len(batch[labels_key]), 3, 32, 32).transpose(0, 2, 3, 1))
            classes += [names[label] for label in batch[labels_key]]
            splits += ["test" if path.name in test else "train"] * len(pixels[-1])
    except (pickle.UnpicklingError, EOFError, LookupError, ValueError, AttributeError) as error:
        raise UserError(f"{path} is not a CIFAR file ({error}). Download it again.") from None
    return np.concatenate(pixels), classes, splits


def _load(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return {_text(key): value for key, value in _ArraysOnly(file, encoding="bytes").load().items()}


def _text(value: bytes | str) -> str:
    return value.decode() if isinstance(value, bytes) else value
