"""params.yaml: reading it, applying -S, and checking it."""

import re
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from objectplay.core.errors import UserError, suggest
from objectplay.core.locations import in_workspace
from objectplay.core.settings import ANY_CASE, Name, Settings, parse_yaml, validated
from objectplay.pipeline.settings import Crops, Inputs, Split
from objectplay.training.evaluation.settings import Evaluate, Transfer
from objectplay.training.settings import Augment, Epochs, ImageSize, Model, Pairs, Pretraining, Subset, Train

FILE = Path("params.yaml")
TEMPLATE = Path(__file__).parent / "workspace/template"
# These may be given bare, for whichever profile is in use.
PROFILE_KEYS, SOURCE_KEYS = ("epochs", "image_size", "recipe"), ("task", "layout", "frame_rate", "tracker")
RECIPES = Path(__file__).parent / "training/recipes.yaml"
RecipeName = Literal["paper", "tuned"]


@cache
def packaged(name: str) -> dict[str, Any]:
    """A YAML file of the template. Do not change it."""
    return parse_yaml(TEMPLATE / name, name)


@cache
def recipe_values(recipe: str, method: str = "", *, fine_tuning: bool = False) -> dict[str, Any]:
    """The value of each key that a recipe sets, by its dotted name. The task `objects` is a recipe too."""
    sections = parse_yaml(RECIPES, RECIPES)
    used = ["paper", "tuned", "fine-tuning"][: 3 if fine_tuning else 2 if recipe == "tuned" else 1]
    values: dict[str, Any] = {}
    for section in (sections[name] for name in (["paper", "objects"] if recipe == "objects" else used)):
        own = {key: value for key, value in section.items() if not isinstance(value, dict)}
        values |= own | section.get(method, {})
    return values


def _address(typed: object) -> object:
    if (text := str(typed).strip()).lower() in ("none", ""):
        return None
    if not re.fullmatch(r"((tcp|tls|wss?|ucx)://)?[^/@\s]+:\d{1,5}", text):
        raise ValueError("give none, or a Dask scheduler's address with its port, as in tcp://HOST:8786.")
    return text


class Profile(Inputs):
    image_size: ImageSize
    epochs: Epochs
    recipe: Annotated[RecipeName, ANY_CASE] = "paper"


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
    return deepcopy(packaged(FILE.name)) | {"profile": "toybox"}


def read_tree() -> dict[str, Any]:
    """The current folder's params.yaml, laid over the defaults."""
    tree = defaults()
    own = parse_yaml(FILE, FILE) if FILE.exists() else {}
    if not isinstance(own, dict):
        raise UserError(f"{FILE} must hold keys and values, such as `profile: demo`.")
    for key, value in own.items():
        if key == "profiles" and isinstance(value, dict):
            value = {str(name): profile for name, profile in value.items()}
        both = isinstance(value, dict) and isinstance(tree.get(key), dict)
        tree[key] = tree[key] | value if both else value
    return tree


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """Each -S key=value, in the forms that `dvc exp run` takes."""
    changes: dict[str, Any] = {}
    for override in overrides:
        key, equals, value = override.removeprefix(f"{FILE}:").partition("=")
        if not equals:
            raise UserError(f"-S {override}: write it as key=value, such as pairs.gap=2.")
        changes.pop(key := key.strip().lstrip("+"), None)  # so that they apply in the order given
        changes[key] = parse_yaml(value, f"-S {override}")
    return changes


def apply(tree: dict[str, Any], changes: dict[str, Any], where: object) -> None:
    """Set each dotted key of the tree."""
    profile = str(changes.get("profile", tree.get("profile")))
    if (
        str(changes.get("task")).strip().lower() == "objects"
        and _word(tree, "profiles", profile, "task") != "objects"
    ):
        # The profile's are for classes.
        changes = {key: "recipe" for key in ("image_size", "epochs") if key not in changes} | changes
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
    profiles = tree["profiles"] if isinstance(tree.get("profiles"), dict) else {}
    for profile in profiles.values():
        if _word(profile, "task") == "objects":
            _fill_in(profile, {key: recipe_values("objects")[key] for key in ("image_size", "epochs")})
    profile = profiles.get(str(tree.get("profile")))
    recipe = "objects" if _word(profile, "task") == "objects" else _word(profile, "recipe")
    # The other values depend on these two.
    _fill_in(tree, {key: recipe_values(recipe)[key] for key in ("train.method", "model.weights")})
    values = recipe_values(
        recipe, _word(tree, "train", "method"), fine_tuning=_word(tree, "model", "weights") != "none"
    )
    _fill_in(tree, {key: value for key, value in values.items() if "." in key})


def _fill_in(tree: dict[str, Any], values: dict[str, Any]) -> None:
    for key, value in values.items():
        block, _, name = key.rpartition(".")
        node = tree.get(block) if block else tree
        if isinstance(node, dict) and (name not in node or _word(node, name) == "recipe"):
            node[name] = value


def _word(node: Any, *keys: object) -> str:
    """The value below these keys, in lower case. Where there is none, `none`."""
    for key in keys:
        node = node.get(str(key)) if isinstance(node, dict) else None
    return "none" if node is None else str(node).strip().lower()


def refuse_other_profiles(changes: dict[str, Any], params: Params) -> None:
    for key in changes:
        is_spare = key.count(".") == 1 and "profile" in changes  # a whole block, beside the choice of another
        if key.startswith("profiles.") and key.split(".")[1] != params.profile and not is_spare:
            raise UserError(
                f"-S {key} would have no effect, as the profile in use is {params.profile}. Change that "
                f"profile's key, or add -S profile={key.split('.')[1]}."
            )


def load(overrides: Sequence[str] = ()) -> Params:
    changes = parse_overrides(overrides)
    params = resolve(read_tree(), changes, f"{FILE} with -S" if overrides else FILE)
    refuse_other_profiles(changes, params)
    return params
