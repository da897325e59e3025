"""The settings of pretraining. params.yaml describes each.

A default here is what a run did before the key existed, and so what an older run.json means by its absence.
"""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from objectplay.core.errors import suggest
from objectplay.core.settings import ANY_CASE, Seed, Settings


class MethodEntry(NamedTuple):
    """What is known of a method without importing it, and so without torch."""

    class_name: str  # in the module of the method's name, in methods/
    labels: str = ""  # class or object, if it learns those from one view of each image, and not from pairs
    own_keys: tuple[str, ...] = ()  # of `train`, which only the methods that list them read


METHODS = {
    "simclr": MethodEntry("SimCLR", own_keys=("temperature", "false_negatives")),
    "byol": MethodEntry("BYOL", own_keys=("target_momentum",)),
    "vicreg": MethodEntry("VICReg", own_keys=("invariance", "variance", "covariance")),
    "supervised": MethodEntry("Supervised", labels="class"),
    "cosine_softmax": MethodEntry("CosineSoftmax", labels="object", own_keys=("temperature",)),
}
RESNET18 = "resnet18"  # torchvision's; every other backbone is timm's
GAP_TOLERANCE_STEPS = 0.05

ImageSize = Annotated[int, Field(ge=16, le=1024)]
Epochs = Annotated[int, Field(ge=0, le=100_000)]
Share = Annotated[float, Field(ge=0, le=1)]


def gap_seconds(steps: int, fps: int) -> float:
    """A gap as one would type it: 0.67 for two steps at 3 fps."""
    return round(steps / fps, 2 if fps <= 10 else 4)


class Pairs(Settings):
    positive: Annotated[Literal["self", "transform", "object", "class"], ANY_CASE]
    fps: int = Field(ge=1)
    gap: Annotated[float | Literal["any"], ANY_CASE]
    mode: Annotated[Literal["fixed", "range"], ANY_CASE]

    @field_validator("gap", mode="wrap")
    @classmethod
    def _seconds_or_any(cls, given: Any, parse: Any) -> Any:
        try:
            gap = parse(given)
        except ValueError:
            gap = -1
        if isinstance(given, bool) or not (gap == "any" or 0 <= gap <= 1e6):
            raise ValueError(f"must be a number of seconds, such as 2 or 0.67, or any; not {given!r}.")
        return gap

    @model_validator(mode="after")
    def _gap_fits(self) -> Self:
        if self.gap == "any":
            return self
        if self.positive != "transform":
            raise ValueError(f"a gap needs positive: transform. With {self.positive}, set pairs.gap to any.")
        steps = self.gap * self.fps
        if abs(steps - round(steps)) > GAP_TOLERANCE_STEPS + 1e-9:
            below, above = (gap_seconds(whole(steps), self.fps) for whole in (math.floor, math.ceil))
            raise ValueError(
                f"a gap of {self.gap:g} s is {steps:g} steps at {self.fps} fps, and must be whole. "
                f"Set pairs.gap to {below:g} or {above:g}."
            )
        return self

    @property
    def gap_steps(self) -> int | None:
        return None if self.gap == "any" else round(self.gap * self.fps)

    def canonical(self) -> "Pairs":
        """The one spelling that all settings with the same pairs share."""
        steps = self.gap_steps
        return Pairs(
            positive="self" if steps == 0 else self.positive,
            fps=self.fps,
            gap=gap_seconds(steps, self.fps) if steps else "any",
            mode=self.mode if steps and steps > 1 else "range",
        )


class Train(Settings):
    method: Annotated[str, ANY_CASE]
    seed: Seed
    batch_size: int = Field(ge=2, le=65_536)
    lr: float = Field(gt=0)
    warmup: float = Field(ge=0, lt=1)
    momentum: float = Field(ge=0, lt=1)
    weight_decay: float = Field(ge=0)
    temperature: float = Field(gt=0)
    false_negatives: Annotated[Literal["keep", "ignore"], ANY_CASE]
    optimiser: Annotated[Literal["sgd", "adamw", "muon"], ANY_CASE] = "sgd"
    images_per_object: int = Field(default=0, ge=0, le=100_000)
    zero_init: bool = False
    frozen_norm: bool = False
    distil: Share = 0.0
    start_images: float = Field(default=0.0, ge=0)
    max_drift: float = Field(default=0.0, ge=0)
    head_layers: int = Field(default=2, ge=0, le=16)
    head_width: int = Field(default=512, ge=1, le=16_384)
    head_outputs: int = Field(default=128, ge=1, le=16_384)
    head_norm: bool = False
    target_momentum: Share = 0.9
    invariance: float = Field(default=25.0, ge=0)
    variance: float = Field(default=25.0, ge=0)
    covariance: float = Field(default=1.0, ge=0)

    @field_validator("method")
    @classmethod
    def _is_a_method(cls, name: str) -> str:
        if name not in METHODS:
            raise ValueError(f"must be one of {', '.join(METHODS)}; not {name!r}. {suggest(name, METHODS)}")
        return name

    @property
    def labels(self) -> str:
        return METHODS[self.method].labels

    @property
    def supervised(self) -> bool:
        return bool(self.labels)


class Augment(Settings):
    jitter: Share = 0.8
    brightness: Share = 0.8
    contrast: Share = 0.8
    saturation: Share = 0.8
    hue: float = Field(default=0.2, ge=0, le=0.5)
    grayscale: Share = 0.2
    crop: float = Field(default=0.0, ge=0, lt=1)
    stretch: float = Field(default=0.0, ge=0, le=3)
    shift: float = Field(default=25 / 224, ge=0, le=0.5)
    flip: Share = 0.5
    rotate: float = Field(default=0.0, ge=0, le=180)
    paste: Share = 0.0


class Model(Settings):
    backbone: Annotated[str, ANY_CASE] = RESNET18
    weights: str = "none"

    @field_validator("weights", mode="before")
    @classmethod
    def _a_word_or_a_folder(cls, given: Any) -> Any:
        word = "none" if given is None else str(given).strip().lower()
        return word if word in ("none", "pretrained") else given


class Subset(Settings):
    objects_per_class: int | Literal["all"] = "all"
    videos_per_object: int | Literal["all"] = "all"
    motions: Literal["all"] | tuple[str, ...] = "all"
    seed: Annotated[Literal["train"] | Seed, ANY_CASE] = "train"

    @field_validator("objects_per_class", "videos_per_object", mode="plain")
    @classmethod
    def _a_count_or_all(cls, given: Any) -> Any:
        if (word := str(given).strip().lower().removesuffix(".0")) == "all":
            return word
        if not (word.isdecimal() and int(word)):
            raise ValueError(f"must be a whole number from 1, or all; not {given!r}.")
        return int(word)

    @field_validator("motions", mode="plain")
    @classmethod
    def _names_or_all(cls, given: Any) -> Any:
        names = sorted(
            {str(name).strip() for name in (given if isinstance(given, list | tuple) else [given])}
        )
        if not (given and all(names)):
            raise ValueError("must be all, or a list of motions.")
        return "all" if [name.lower() for name in names] == ["all"] else tuple(names)

    def canonical(self) -> "Subset":
        is_drawn = (self.objects_per_class, self.videos_per_object) != ("all", "all")
        return self if is_drawn else Subset(motions=self.motions)


class Pretraining(Settings):
    """All that decides what an encoder learns from given shards."""

    image_size: ImageSize
    epochs: Epochs
    pairs: Pairs
    train: Train
    augment: Augment = Augment()
    model: Model = Model()
    subset: Subset = Subset()
    validation: bool = Field(alias="validate")

    def canonical(self) -> "Pretraining":
        """The one spelling that all settings that train alike share."""
        pairs, train = self.pairs.canonical(), self.train
        if train.supervised:
            pairs = Pairs(positive="self", fps=pairs.fps, gap="any", mode="range")
        if pairs.positive == "self":
            train = train.model_copy(update={"false_negatives": "keep"})
        return self.model_copy(update={"pairs": pairs, "train": train, "subset": self.subset.canonical()})
