"""Typed settings, read from YAML as people type it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from objectplay.core.atomic import atomic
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


class _DatesAsText(SafeConstructor):
    """No setting is a date, and a folder may be called 2024-05-17."""


_DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse_yaml(source: Path | str, where: object) -> Any:
    """Read YAML 1.2 with the library that DVC uses, so that both see the same values."""
    yaml = YAML(typ="safe")
    yaml.Constructor = _DatesAsText
    try:
        return yaml.load(source)
    except YAMLError as error:
        raise UserError(f"{where} is not valid YAML: {error}") from None


@contextmanager
def edited_yaml(path: Path, if_missing: str = "") -> Iterator[Any]:
    """Yield the file's values. If they are changed, it is written again, with its comments."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 10_000
    yaml.indent(sequence=4, offset=2)
    yield (tree := yaml.load(source := path if path.exists() else if_missing))
    if tree != yaml.load(source):
        with atomic(path) as partial:
            yaml.dump(tree, partial)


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
