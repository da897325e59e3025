"""Typed settings, read from YAML as people type it."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from objectplay.core.errors import UserError, refuse_if_any, suggest

ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
ONE_OR_MANY = BeforeValidator(
    lambda value: [] if value is None else value if isinstance(value, list | tuple) else [value]
)

Seed = Annotated[int, Field(ge=0, lt=2**32)]
# Such names become parts of paths, of DVC's keys and of its commands.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]*$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        unknown = [key for key in given if key not in known] if isinstance(given, dict) else []
        if unknown:
            raise ValueError(" ".join(f"unknown key {key}. {suggest(str(key), known)}" for key in unknown))
        return given


Model = TypeVar("Model", bound=Settings)


def parse_yaml(source: Path | str, where: object) -> Any:
    """Read YAML 1.2 with the library that DVC uses, so that both see the same values."""
    try:
        return YAML(typ="safe").load(source)
    except YAMLError as error:
        raise UserError(f"{where} is not valid YAML: {error}") from None


def validated(model: type[Model], given: Any, where: object) -> Model:
    """`given` as typed settings, or an error that names each bad key."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problems = []
        for fault in error.errors():
            message = fault["msg"].removeprefix("Value error, ")
            if fault["type"] not in ("value_error", "missing"):
                message += f", not {fault['input']!r}."
            problems.append(": ".join(filter(None, [str(where), ".".join(map(str, fault["loc"])), message])))
        refuse_if_any(problems)
        raise
