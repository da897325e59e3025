"""Enrolment: a recogniser of the objects in some shards, from a finished run's encoder. It trains nothing."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.recognition import recogniser
from objectplay.recognition.gallery import Gallery, by_object, choose_threshold, fit_gallery
from objectplay.training.backbones.architecture import Architecture, takes_any_size
from objectplay.training.backbones.backbone import trained_network
from objectplay.training.data.images import shard_reader
from objectplay.training.data.shards import Samples, Shards
from objectplay.training.evaluation.encoder import Encoder
from objectplay.training.evaluation.onnx_model import export_onnx
from objectplay.training.run_record import RunRecord

MOST_IMAGES, LEAST_VIEWS = 64, 16  # of each object: plain images, and augmented views of them
# Training's crops enlarge an object, so it is matched best in a larger image (Touvron et al. 2019).
TEST_SCALE = 1.4
FOLDS = 3
MARGIN, ZOOM = 5, 1.25  # the centre is without a fifth on each side, and is enlarged by that much


class WholeAndCentre(nn.Module):
    """The sum of an image's and its centre's features, as people aim at what they ask about."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        top, left = (side // MARGIN for side in images.shape[2:])
        centre = F.interpolate(images[:, :, top:-top, left:-left], scale_factor=ZOOM, mode="bilinear")
        return F.normalize(self.network(images).float()) + F.normalize(self.network(centre).float())


def evenly(samples: Samples, most: int) -> Samples:
    """Up to so many of each object, at even intervals through all its videos."""
    kept = np.zeros(len(samples), bool)
    for own in by_object(samples.codes("object")):
        kept[own[np.linspace(0, len(own) - 1, min(most, len(own))).astype(int)]] = True
    return samples.filter(kept)


@dataclass(frozen=True)
class Views:
    """Features of the images to enrol, followed by those of augmented views of them."""

    images: Samples
    features: np.ndarray
    sources: np.ndarray  # for each row of features, its place among the images
    objects: np.ndarray  # for each image, its object's place among the sorted names

    def fit(self, used: np.ndarray) -> tuple[Gallery, float]:
        """The gallery and its threshold, from those of the images that are marked.

        A gallery scores its own images too high, so the threshold is found by cross-validation. Each fold has
        one stretch of each object's images, as neighbouring frames are alike.
        """
        folds = np.full(len(used), -1)
        for number, own in enumerate(by_object(self.objects)):
            own = own[used[own]]
            folds[own] = (number + np.arange(len(own)) * FOLDS // max(1, len(own))) % FOLDS
        plain, scores = self.features[: len(used)], np.zeros((len(used), self.objects.max() + 1), np.float32)
        for fold in np.unique(folds[used]):
            scores[folds == fold] = self._gallery(used & (folds != fold)).scores(plain[folds == fold])
        return self._gallery(used), choose_threshold(scores[used], self.objects[used])

    def _gallery(self, used: np.ndarray) -> Gallery:
        rows = used[self.sources]
        return fit_gallery(self.features[rows], self.objects[self.sources[rows]], self.objects.max() + 1)


class Enrolment:
    def __init__(self, shards: Shards, run: Path, seed: int) -> None:
        self._run, self._record, self._shards = run, RunRecord.read(run / "run.json"), shards
        augmentation = self._record.settings.augment
        images = evenly(shards.samples("train", "test"), MOST_IMAGES)
        self.names = images.names("object")
        if len(self.names) < 2:
            raise UserError(f"{shards.folder} has one object. A recogniser needs two or more to tell apart.")
        trained, stored = self._record.image_size, shards.index["settings"]["size"]
        is_flexible = takes_any_size(self._record.architecture)
        size = max(trained, min(round(TEST_SCALE * trained), stored)) if is_flexible else trained
        self._wrap = WholeAndCentre if is_flexible else nn.Sequential
        self.encoder = Encoder(run, augmentation, size=size, wrap=self._wrap)
        objects = np.searchsorted(self.names, images["object"])
        varied = np.concatenate([np.resize(own, max(len(own), LEAST_VIEWS)) for own in by_object(objects)])
        draws, masks = self.encoder.draw(np.random.default_rng(seed), len(varied)), augmentation.paste > 0
        read = shard_reader(images, self.encoder.size, masks=masks)
        (augmented,) = self.encoder.augmented_features(read, varied, [draws], masks=masks).cpu().numpy()
        features = np.concatenate([self.features(images), augmented])
        self.views = Views(images, features, np.concatenate([np.arange(len(images)), varied]), objects)

    def features(self, samples: Samples) -> np.ndarray:
        read = shard_reader(samples, self.encoder.size)
        return self.encoder.features(read, np.arange(len(samples))).cpu().numpy()

    def write(self, out: Path) -> None:
        """The recogniser knows both splits."""
        architecture = Architecture.read(self._run / "run.json")
        gallery, threshold = self.views.fit(np.ones(len(self.views.images), bool))
        network = self._wrap(trained_network(architecture, self._run)).eval()
        description = recogniser.Description(
            objects=self.names,
            threshold=threshold,
            image_size=self.encoder.size,
            any_shape=export_onnx(network, self.encoder.size, out / recogniser.MODEL),
            # Without masks the encoder has also learnt what lay around each object, which a tile may show.
            tiles=self.views.images.mask_png(0) is not None,
            mean=list(architecture.mean),
            std=list(architecture.std),
            run=self._record.identity,
            shards=self._shards.identity,
        )
        recogniser.save(description, gallery, out)
        say(f"The recogniser knows {len(self.names):,} objects. Its threshold is {threshold:g}.")
