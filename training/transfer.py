"""The transfer stage: a head on the frozen encoder, trained and scored on another data set."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from common.console import progress, say
from common.errors import UserError
from common.files import write_csv, write_json
from training import augment
from training.datasets import Dataset, open_dataset
from training.encoder import Encoder
from training.probe import Probe, fit_linear, fit_mlp
from training.scoring_settings import Transfer

MAX_UNREADABLE = 5
# Each head's solver, its one free setting, and the values that are tried on the validation images.
HEADS = {
    "mlp": (fit_mlp, "lr", (0.003, 0.01, 0.03, 0.1, 0.3)),
    "linear": (fit_linear, "c", (0.001, 0.01, 0.1, 1.0)),
}


def load_image(source: Path | np.ndarray, size: int) -> np.ndarray:
    """The upright image's central square as RGB bytes. What is transparent becomes white."""
    with Image.open(source) if isinstance(source, Path) else Image.fromarray(source) as stored:
        stored.draft(None, (2 * size, 2 * size))  # a large JPEG then decodes at a fraction of its size
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return np.asarray(ImageOps.fit(image.convert("RGB"), (size, size), Image.Resampling.BILINEAR))


class ImageReader:
    """Reads a data set's images, and notes the ones that cannot be read."""

    def __init__(self, dataset: Dataset, size: int) -> None:
        self._dataset, self._size = dataset, size
        self.unreadable: dict[int, Path] = {}

    def __call__(self, number: int) -> np.ndarray:
        if self._dataset.pixels is not None:
            return load_image(self._dataset.pixels[number], self._size)
        path = self._dataset.root / self._dataset.entries[number].name
        try:
            return load_image(path, self._size)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            self.unreadable[number] = path
        if len(self.unreadable) > MAX_UNREADABLE:
            names = "\n  ".join(map(str, list(self.unreadable.values())))
            raise UserError(
                f"More than {MAX_UNREADABLE} images cannot be read. Restore or remove them:\n  {names}"
            )
        return np.zeros((self._size, self._size, 3), np.uint8)


def transfer(path: Path, run: Path, settings: Transfer, out: Path) -> None:
    """Write metrics.json and predictions.csv to `out`."""
    dataset, encoder = open_dataset(path, settings.seed), Encoder(run)
    read = ImageReader(dataset, encoder.size)
    classes, labels = np.unique([entry.class_name for entry in dataset.entries], return_inverse=True)
    splits = np.array([entry.split for entry in dataset.entries])
    # The validation images come last, so that leaving them out takes no copy of the features.
    train = np.concatenate([np.flatnonzero(splits == split) for split in ("train", "validation")])
    test = np.flatnonzero(splits == "test")

    flipped_and_cropped = augment.draw(
        np.random.default_rng(settings.seed), len(train), encoder.size, colour=False
    )
    features = encoder.augmented_features(read, train, [None, flipped_and_cropped])
    queries = encoder.features(read, test)
    for unreadable in sorted(read.unreadable.values()):
        say(f"Left out, as it cannot be read: {unreadable}")
    if read.unreadable:
        good = np.flatnonzero(~np.isin(train, list(read.unreadable))).tolist()
        train, features = train[good], features[:, good]
        good = np.flatnonzero(~np.isin(test, list(read.unreadable))).tolist()
        test, queries = test[good], queries[good]
    tuning = int((splits[train] == "train").sum())
    if not (0 < tuning < len(train) and len(test)):
        raise UserError(f"{path} has too few readable images to train, validate and test.")

    targets = encoder.hardware.upload(labels[train])
    solver, setting, values = HEADS[settings.head]
    with progress("head", len(values) + 1) as advance:

        def fit(count: int, value: float) -> Probe:
            torch.manual_seed(settings.seed)
            probe = solver(features[:, :count], targets[:count], len(classes), value)
            advance()
            return probe

        scores = {v: _top1(fit(tuning, v).predict(features[0, tuning:]), targets[tuning:]) for v in values}
        best = max(values, key=scores.__getitem__)
        predicted = fit(len(train), best).predict(queries).cpu()

    rows = (
        (*dataset.entries[n][:2], name)
        for n, name in zip(test, classes[predicted.numpy()].tolist(), strict=True)
    )
    write_csv(out / "predictions.csv", ["image", "class", "prediction"], rows)
    metrics = {
        "top1": _top1(predicted, torch.from_numpy(labels[test])),
        "validation_top1": scores[best],
        "head": settings.head,
        setting: best,
        "n_classes": len(classes),
        "n_train": len(train),
        "n_validation": len(train) - tuning,
        "n_test": len(test),
        "n_unreadable": len(read.unreadable),
    }
    write_json(out / "metrics.json", metrics)
    say(f"top1 {metrics['top1']} on {path}, read as {dataset.kind}.")


def _top1(predicted: torch.Tensor, truth: torch.Tensor) -> float:
    return round(100 * (predicted == truth).double().mean().item(), 2)
