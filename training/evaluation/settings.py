"""The settings of evaluation and transfer, apart from pretraining's so that an edit here retrains nothing."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from objectplay.core.settings import ANY_CASE, Name, Seed, Settings


class Evaluate(Settings):
    label_fraction: float = Field(gt=0, le=1)
    repeats: int = Field(ge=1, le=1000)
    seed: Seed


class Transfer(Settings):
    head: Annotated[Literal["mlp", "linear"], ANY_CASE]
    seed: Seed
    datasets: Annotated[dict[Name, str], BeforeValidator(lambda given: given or {})]
