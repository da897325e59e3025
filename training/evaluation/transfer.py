"""The transfer stage: a head on the frozen encoder, trained and scored on another data set."""

from pathlib import Path

import numpy as np
import torch
import xxhash

from objectplay.core.console import progress, say
from objectplay.core.errors import UserError
from objectplay.core.files import fingerprint, write_csv, write_json
from objectplay.core.image_files import UnreadableImage, load_image
from objectplay.training.evaluation.datasets.content import content_digest
from objectplay.training.evaluation.datasets.layouts import Dataset, open_dataset
from objectplay.training.evaluation.encoder import Encoder
from objectplay.training.evaluation.probes import Classifier, fit_linear_probe, fit_mlp_probe
from objectplay.training.evaluation.settings import Transfer
from objectplay.training.settings import Augment

MAX_UNREADABLE = 5
# Each head's solver, its one free setting, and the values that are tried on the validation images.
HEADS = {
    "mlp": (fit_mlp_probe, "lr", (0.003, 0.01, 0.03, 0.1, 0.3)),
    "linear": (fit_linear_probe, "c", (0.001, 0.01, 0.1, 1.0)),
}


class ImageReader:
    """Reads a data set's images. It notes a digest of each one's pixels, or why it cannot be read."""

    def __init__(self, dataset: Dataset, size: int) -> None:
        self._dataset, self._size = dataset, size
        self.digests: dict[int, bytes] = {}
        self.unreadable: dict[int, str] = {}

    def __call__(self, number: int) -> np.ndarray:
        path, stored = self._dataset.root / self._dataset.entries[number].name, self._dataset.pixels
        try:
            pixels = load_image(path if stored is None else stored[number], self._size)
        except UnreadableImage as error:
            self.unreadable[number] = str(error)
        else:
            self.digests[number] = xxhash.xxh3_128_digest(pixels.data)
            return pixels
        if len(self.unreadable) > MAX_UNREADABLE:
            names = "\n  ".join(list(self.unreadable.values()))
            raise UserError(
                f"More than {MAX_UNREADABLE} images cannot be read. Replace or remove them:\n  {names}"
            )
        return np.zeros((self._size, self._size, 3), np.uint8)


def transfer(path: Path, run: Path, settings: Transfer, out: Path) -> None:
    """Write metrics.json, predictions.csv and provenance.json to `out`."""
    dataset, encoder = open_dataset(path, settings.seed), Encoder(run, Augment(jitter=0, grayscale=0))
    provenance = {
        "settings": {"head": settings.head, "seed": settings.seed},
        "encoder": fingerprint(run / "encoder.pt"),
        "dataset": content_digest(path),
    }
    read = ImageReader(dataset, encoder.size)
    classes, labels = np.unique([entry.class_name for entry in dataset.entries], return_inverse=True)
    splits = np.array([entry.split for entry in dataset.entries])
    # The validation images come last, so that leaving them out takes no copy of the features.
    train = np.concatenate([np.flatnonzero(splits == split) for split in ("train", "validation")])
    test = np.flatnonzero(splits == "test")

    flipped_and_cropped = encoder.draw(np.random.default_rng(settings.seed), len(train))
    features = encoder.augmented_features(read, train, [None, flipped_and_cropped])
    queries = encoder.features(read, test)
    for unreadable in sorted(read.unreadable.values()):
        say(f"Left out: {unreadable}")
    if read.unreadable:
        good = np.flatnonzero(~np.isin(train, list(read.unreadable))).tolist()
        train, features = train[good], features[:, good]
        good = np.flatnonzero(~np.isin(test, list(read.unreadable))).tolist()
        test, queries = test[good], queries[good]
    tuning = int((splits[train] == "train").sum())
    if not (0 < tuning < len(train) and len(test)):
        raise UserError(f"{path} has too few readable images to train, validate and test.")
    repeated = _repeated(dataset, read.digests, train, test)

    targets = encoder.hardware.upload(labels[train])
    solver, setting, values = HEADS[settings.head]
    with progress("head", len(values) + 1) as advance:

        def fit(count: int, value: float) -> Classifier:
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
        "n_ignored": len(dataset.ignored),
        "n_test_in_train": repeated,
    }
    write_json(out / "provenance.json", provenance)
    write_json(out / "metrics.json", metrics)
    say(f"top1 {metrics['top1']} on {path}, read as {dataset.kind}.")


def _repeated(dataset: Dataset, digests: dict[int, bytes], train: np.ndarray, test: np.ndarray) -> int:
    """Count the test images that are also training images. Published sets have a few, so they stay."""
    trained = {digests[number]: number for number in train}
    twins = [(number, trained[digests[number]]) for number in test if digests[number] in trained]
    if twins:
        example = " and ".join(dataset.entries[number].name for number in twins[0])
        say(
            f"Test images that are also training images: {len(twins):,} of {len(test):,}, such as {example}. "
            "They are scored, and may flatter top1."
        )
    return len(twins)


def _top1(predicted: torch.Tensor, truth: torch.Tensor) -> float:
    return round(100 * (predicted == truth).double().mean().item(), 2)
