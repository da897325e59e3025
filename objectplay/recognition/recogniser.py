"""A recogniser: a folder with an encoder for ONNX Runtime, and a gallery of the objects that it knows."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

from objectplay.core.errors import UserError
from objectplay.core.files import read_json, write_json
from objectplay.core.image_files import decode, upright_rgb
from objectplay.recognition.gallery import Gallery

FORMAT_VERSION = 1
FILES = DESCRIPTION, MODEL, GALLERY = "recogniser.json", "model.onnx", "gallery.npz"
USUAL_FOLDER = Path("runs/recogniser")
LONGEST = 2  # times image_size. A more elongated image is reduced further.
TILE_SHARE, MOST_TILES = 2 / 3, 5  # of the image's shorter side; along one side
LEAST_GAIN = 0.05  # of a tile's score over the whole's. The best of several is a little higher by chance.


class Identification(NamedTuple):
    path: str  # empty for an image that is not a file
    frame: int  # of a video, from 0; 0 for a photograph
    object: str  # the best match
    score: float  # from -1 to 1
    known: bool  # False: the score is below the threshold, so it is none of the objects


@dataclass(frozen=True)
class Description:
    """What recogniser.json holds."""

    objects: list[str]  # in the gallery's order
    threshold: float
    image_size: int  # of the shorter side
    any_shape: bool  # otherwise the model takes only the central square
    tiles: bool  # whether an image that is not known as a whole is searched part by part
    mean: list[float]
    std: list[float]
    run: str  # the identities of the run and the shards that it was made from
    shards: str
    format_version: int = FORMAT_VERSION


def save(description: Description, gallery: Gallery, out: Path) -> None:
    """All but the model."""
    np.savez(out / GALLERY, **vars(gallery))
    write_json(out / DESCRIPTION, asdict(description))


def open_model(path: Path) -> onnxruntime.InferenceSession:
    """On one thread: many images are fastest with one on each core, and one image takes milliseconds."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class Recogniser:
    """Threads may share it."""

    def __init__(self, folder: Path) -> None:
        if not (folder / DESCRIPTION).is_file():
            raise UserError(
                f"{folder} holds no recogniser. Run `dvc repro` with a profile that has `task: objects`, "
                "as `objectplay init DIR --videos FOLDER` writes, or give a recogniser's folder."
            )
        stored = read_json(folder / DESCRIPTION)
        if isinstance(stored, dict) and stored.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise UserError(f"{folder} has recogniser format {stored['format_version']}. Upgrade objectplay.")
        try:
            self._about, self._model = Description(**stored), open_model(folder / MODEL)
            with np.load(folder / GALLERY) as arrays:
                self._gallery = Gallery(**arrays)
        except Exception as error:  # ONNX Runtime and zipfile each have their own types
            reason = " ".join(str(error).split())[:200]
            raise UserError(f"{folder} is damaged ({reason}). Copy or make it again.") from None
        self.objects, self.threshold = self._about.objects, self._about.threshold
        self.image_size = self._about.image_size
        self.enough_pixels = round(self.image_size / TILE_SHARE) if self._about.tiles else self.image_size
        self._mean, self._std = (
            255 * np.array(v, np.float32)[:, None, None] for v in (stored["mean"], stored["std"])
        )

    def identify(self, image: str | os.PathLike[str] | Image.Image | np.ndarray) -> Identification:
        """Which object a photograph shows. It may be a file, a PIL image, or height × width × RGB bytes."""
        if isinstance(image, np.ndarray | Image.Image):
            path, upright = (
                "",
                upright_rgb(Image.fromarray(image) if isinstance(image, np.ndarray) else image),
            )
        else:
            path, upright = os.fspath(image), decode(Path(image).expanduser(), self.enough_pixels)
        scores = self._scores(upright)
        if self._about.tiles and scores.max() < self.threshold:
            best = max(map(self._scores, _tiles(upright)), key=np.max)
            scores = best if best.max() > scores.max() + LEAST_GAIN else scores
        score = round(float(scores.max()), 4)
        return Identification(path, 0, self.objects[scores.argmax()], score, score >= self.threshold)

    def _scores(self, image: Image.Image) -> np.ndarray:
        (features,) = self._model.run(None, {"images": self._prepare(image)[None]})
        return self._gallery.scores(features)[0]

    def _prepare(self, image: Image.Image) -> np.ndarray:
        """The whole image, so that an object near its end is seen too."""
        if self._about.any_shape:
            scale = self.image_size / max(min(image.size), max(image.size) / LONGEST)
            width, height = (max(round(side * scale), self.image_size // 4) for side in image.size)
            image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
        else:
            image = ImageOps.fit(image, (self.image_size,) * 2, Image.Resampling.BILINEAR)
        planes = np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")
        return (planes - self._mean) / self._std


def _tiles(image: Image.Image) -> list[Image.Image]:
    """Squares that overlap by about half. A small object fills more of one of them than of the image."""
    side = max(1, round(TILE_SHARE * min(image.size)))
    lefts, tops = (
        np.linspace(0, length - side, min(round(2 * length / side) - 1, MOST_TILES)).astype(int).tolist()
        for length in image.size
    )
    return [image.crop((left, top, left + side, top + side)) for left in lefts for top in tops]


def load_recogniser(folder: str | os.PathLike[str] = USUAL_FOLDER) -> Recogniser:
    """The recogniser that `dvc repro` or `objectplay enrol` wrote."""
    return Recogniser(Path(folder).expanduser())
