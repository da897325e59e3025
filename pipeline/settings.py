"""The settings of the pipeline's stages. params.yaml describes each."""

from typing import Annotated

from pydantic import AfterValidator, Field

from common.settings import ONE_OR_MANY, Seed, Settings

Rate = Annotated[int, Field(ge=1, le=240)]


class Crops(Settings):
    rates: Annotated[
        list[Rate], Field(min_length=1), ONE_OR_MANY, AfterValidator(lambda rates: sorted(set(rates)))
    ]
    size: int = Field(ge=8, le=4096)
    quality: int = Field(ge=1, le=100)


class Split(Settings):
    test_fraction: float = Field(gt=0, lt=1)
    seed: Seed
