"""run.json: how to feed a run's encoder, and what made it."""

import math
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, computed_field

from objectplay.core.errors import UserError
from objectplay.core.files import digest, fingerprint, read_json, write_json
from objectplay.training.settings import Pretraining

FORMAT_VERSION = 1


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class EncoderRecord(Record):
    """All that an encoder's user needs. For an encoder from elsewhere, run.json holds just this."""

    format_version: int = FORMAT_VERSION
    architecture: str = "resnet18"
    arguments: dict[str, int] = {}  # for timm.create_model
    image_size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a run.json of this release or any earlier one."""
        if not path.is_file():
            raise UserError(f"{path} is missing. Give the folder of a finished `objectplay pretrain`.")
        stored = read_json(path)
        if isinstance(stored, dict) and stored.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise UserError(f"{path.parent} has run format {stored['format_version']}. Upgrade objectplay.")
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            raise cls._explain(path, error.errors()) from None

    @classmethod
    def _explain(cls, path: Path, faults: list[Any]) -> UserError:
        if any(fault["loc"] == ("settings",) and fault["type"] == "missing" for fault in faults):
            return UserError(
                f"{path.parent} was not made by `objectplay pretrain`. Score it with `objectplay transfer`."
            )
        keys = sorted({str(key) for fault in faults for key in fault["loc"][:1]}) or ["image_size, mean, std"]
        return UserError(f"{path} must give the encoder's {', '.join(keys)}: {faults[0]['msg']}.")

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(by_alias=True))


class HardwareRecord(Record):
    device: str
    precision: str
    ranks: int
    threads: int


class RunRecord(EncoderRecord):
    """What `objectplay pretrain` writes."""

    settings: Pretraining  # as they were given
    train_images: int
    train_steps: int
    batch_size: int  # smaller than the setting where there are few images
    unpaired_share: float  # of the images, which have no partner
    hardware: HardwareRecord
    versions: dict[str, str]
    shards_digest: str
    classes: list[str]
    train_objects: list[str]
    train_videos: list[str]
    train_video_contents: list[str] = []  # objectplay 0.1 did not record them
    # With an earlier run's weights, the three lists above include what that run had seen.
    videos_known_only_by_name: list[str] = []  # of those, the ones whose contents it did not record
    # By a video's content: the first frame of its last stretch, where that was held out.
    held_out_from: dict[str, int] = {}
    start_digest: str = ""  # of the files that model.weights named

    @computed_field  # type: ignore[prop-decorator]
    @property
    def identity(self) -> str:
        return run_identity(self.settings, self.start_digest, self.shards_digest)

    @property
    def has_seen_nothing(self) -> bool:
        return not self.train_steps and not self.start_digest

    def first_unseen_frames(self) -> dict[str, float]:
        """By the content of each video that it was trained on."""
        return dict.fromkeys(self.train_video_contents, math.inf) | self.held_out_from

    @property
    def unidentified_videos(self) -> list[str]:
        """The videos that it has seen, and that could not be recognised under another name."""
        return self.videos_known_only_by_name if self.train_video_contents else self.train_videos


def run_identity(settings: Pretraining, weights: str, shards: str = "") -> str:
    """The same for all runs that train alike. Without `shards`, for those that would on the same shards."""
    return digest(settings.canonical().model_dump(exclude_defaults=True), weights, shards)


def weights_digest(folder: Path | None) -> str:
    """Of the pretrained weights and their run.json, where model.weights names a folder."""
    if folder is None:
        return ""
    for names in (["model.safetensors", "run.json"], ["model.safetensors"], ["encoder.pt", "run.json"]):
        if all((folder / name).is_file() for name in names):
            return digest(*(fingerprint(folder / name) for name in names))
    raise UserError(
        f"model.weights: {folder} holds neither a finished run nor a model.safetensors. Give such a folder, "
        "pretrained or none."
    )


def read_any_record(path: Path) -> EncoderRecord:
    """A RunRecord if `objectplay pretrain` wrote the file."""
    encoder = EncoderRecord.read(path)
    return RunRecord.read(path) if "train_objects" in read_json(path) else encoder
