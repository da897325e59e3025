"""The settings of the pipeline's stages. params.yaml describes each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from objectplay.core.settings import ONE_OR_MANY, Seed, Settings

Rate = Annotated[int, Field(ge=1, le=240)]


@dataclass(frozen=True)
class Inputs:
    """The videos and box files to build from, as a profile or the command line names them."""

    videos: Path
    boxes: list[Path]
    exclude: list[str]
    credit: str


class Crops(Settings):
    rates: Annotated[
        list[Rate], Field(min_length=1), ONE_OR_MANY, AfterValidator(lambda rates: sorted(set(rates)))
    ]
    size: int = Field(ge=8, le=4096)
    quality: int = Field(ge=1, le=100)


class Split(Settings):
    test_fraction: float = Field(gt=0, lt=1)
    seed: Seed
