"""params.yaml: reading it, applying -S, and checking it."""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from objectplay.core.errors import UserError, suggest
from objectplay.core.experiments import as_queued, in_workspace
from objectplay.core.locations import Location, location
from objectplay.core.settings import ANY_CASE, ONE_OR_MANY, Name, Settings, parse_yaml, validated
from objectplay.pipeline.settings import KEYWORDS, TRACKER, Crops, Inputs, Layout, Split
from objectplay.training.evaluation.settings import Evaluate, Transfer
from objectplay.training.recipes import RecipeName, recipe_values
from objectplay.training.settings import Augment, Epochs, ImageSize, Model, Pairs, Pretraining, Subset, Train

FILE = Path("params.yaml")
TEMPLATE = Path(__file__).parent / "workspace/template"
# These may be given bare, for whichever profile is in use.
PROFILE_KEYS, SOURCE_KEYS = ("epochs", "image_size", "recipe"), ("layout", "frame_rate", "tracker")


def _location(typed: Any) -> Location:
    try:
        return location(typed)
    except TypeError:
        raise ValueError(f"give a path or a URL, not {typed!r}.") from None
    except UserError as error:
        raise ValueError(error) from None


UserLocation = Annotated[Location, PlainValidator(_location), PlainSerializer(str)]


def _box_file(path: Location) -> Location:
    return path if str(path) in KEYWORDS else as_queued(path)


def _address(typed: object) -> object:
    if (text := str(typed).strip()).lower() in ("none", ""):
        return None
    if not re.fullmatch(r"((tcp|tls|wss?|ucx)://)?[^/@\s]+:\d{1,5}", text):
        raise ValueError("give none, or a Dask scheduler's address with its port, as in tcp://HOST:8786.")
    return text


def _model_or_folder(name: str) -> str:
    folder = in_workspace(Path(name).expanduser())
    return str(folder) if folder.is_dir() else name


class Profile(Settings):
    videos: Annotated[UserLocation, AfterValidator(in_workspace)]
    boxes: Annotated[
        list[Annotated[UserLocation, AfterValidator(_box_file)]], Field(min_length=1), ONE_OR_MANY
    ]
    exclude: Annotated[list[str], ONE_OR_MANY] = Field(default_factory=list)
    credit: Annotated[str, BeforeValidator(lambda text: text or "")] = ""
    layout: Layout = ""
    frame_rate: float | None = Field(None, ge=0.01, le=10_000)
    tracker: Annotated[str, Field(min_length=1), AfterValidator(_model_or_folder)] = TRACKER
    image_size: ImageSize
    epochs: Epochs
    recipe: Annotated[RecipeName, ANY_CASE] = "paper"

    @property
    def inputs(self) -> Inputs:
        return Inputs(**{field.name: getattr(self, field.name) for field in fields(Inputs)})


class Params(Settings):
    profile: Name
    profiles: dict[Name, Profile]
    crops: Crops
    split: Split
    subset: Subset
    pairs: Pairs
    model: Model
    train: Train
    augment: Augment
    evaluate: Evaluate
    transfer: Transfer
    validation: bool = Field(alias="validate")
    devices: int = Field(ge=1, le=64)
    cluster: Annotated[str | None, BeforeValidator(_address)]

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.profile not in self.profiles:
            raise ValueError(
                f"profile: there is no {self.profile} in profiles. {suggest(self.profile, self.profiles)}"
            )
        if self.train.batch_size % self.devices:
            raise ValueError(
                f"train.batch_size: {self.train.batch_size} must divide among {self.devices} devices."
            )
        return self

    @property
    def data(self) -> Profile:
        return self.profiles[self.profile]

    def with_data(self, **values: object) -> Self:
        return self.model_copy(update={"profiles": {self.profile: self.data.model_copy(update=values)}})

    def canonical(self) -> Self:
        """With `subset`, `pairs` and `train` in the one spelling that all settings that train alike share."""
        settings = self.pretraining.canonical()
        return self.model_copy(
            update={"pairs": settings.pairs, "train": settings.train, "subset": settings.subset}
        )

    @property
    def datasets(self) -> dict[str, Path]:
        return {name: in_workspace(Path(path).expanduser()) for name, path in self.transfer.datasets.items()}

    @property
    def weights_folder(self) -> Path | None:
        named = self.model.weights
        return None if named in ("none", "pretrained") else in_workspace(Path(named).expanduser())

    @property
    def pretraining(self) -> Pretraining:
        return Pretraining(
            image_size=self.data.image_size,
            epochs=self.data.epochs,
            pairs=self.pairs,
            train=self.train,
            augment=self.augment,
            model=self.model,
            subset=self.subset,
            validate=self.validation,
        )


def defaults() -> dict[str, Any]:
    """The packaged params.yaml, with its toybox profile."""
    return parse_yaml(TEMPLATE / FILE, FILE) | {"profile": "toybox"}


def read_tree() -> dict[str, Any]:
    """The current folder's params.yaml, laid over the defaults."""
    packaged = defaults()
    own = parse_yaml(FILE, FILE) if FILE.exists() else {}
    if not isinstance(own, dict):
        raise UserError(f"{FILE} must hold keys and values, such as `profile: demo`.")
    for key, value in own.items():
        both = isinstance(value, dict) and isinstance(packaged.get(key), dict)
        packaged[key] = packaged[key] | value if both else value
    return packaged


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """Each -S key=value, in the forms that `dvc exp run` takes."""
    changes = {}
    for override in overrides:
        key, equals, value = override.removeprefix(f"{FILE}:").partition("=")
        if not equals:
            raise UserError(f"-S {override}: write it as key=value, such as pairs.gap=2.")
        changes[key.strip().lstrip("+")] = parse_yaml(value, f"-S {override}")
    return changes


def apply(tree: dict[str, Any], changes: dict[str, Any], where: object) -> None:
    """Set each dotted key of the tree."""
    profile = str(changes.get("profile", tree.get("profile")))
    for key, value in changes.items():
        *parents, last = ["profiles", profile, key] if key in PROFILE_KEYS + SOURCE_KEYS else key.split(".")
        node = tree
        for parent in parents:
            if node.get(parent, {}) is None:  # a block that was left empty
                node[parent] = {}
            if not isinstance(node.get(parent), dict):
                raise UserError(f"{where}: {key}: {parent} is not a block of keys. {suggest(parent, node)}")
            node = node[parent]
        node[last] = deepcopy(value)


def resolve(tree: dict[str, Any], changes: dict[str, Any], where: object) -> Params:
    """The tree with the changes, checked, and with values in place of `recipe`."""
    tree = deepcopy(tree)
    apply(tree, changes, where)
    _fill_in_recipe(tree)
    return validated(Params, tree, where)


def _fill_in_recipe(tree: dict[str, Any]) -> None:
    """Give each key that is `recipe`, or left out, its recipe's value. Validation reports any mistake."""

    def word(*keys: object) -> str:
        node: Any = tree
        for key in keys:
            node = {str(k): v for k, v in node.items()}.get(str(key)) if isinstance(node, dict) else None
        return "none" if node is None else str(node).strip().lower()

    recipe, fine_tuning = word("profiles", tree.get("profile"), "recipe"), word("model", "weights") != "none"
    for key, value in recipe_values(recipe, word("train", "method"), fine_tuning=fine_tuning).items():
        block, name = key.split(".")
        if isinstance(tree.get(block), dict) and (name not in tree[block] or word(block, name) == "recipe"):
            tree[block][name] = value


def load(overrides: Sequence[str] = ()) -> Params:
    return resolve(read_tree(), parse_overrides(overrides), f"{FILE} with -S" if overrides else FILE)
