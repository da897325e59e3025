"""Recipes: named sets of values for the optimiser, the head, the loss and the augmentations."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

from objectplay.core.settings import parse_yaml

FILE = Path(__file__).with_suffix(".yaml")
RecipeName = Literal["paper", "tuned"]


@cache
def recipe_values(recipe: str, method: str, *, fine_tuning: bool) -> dict[str, Any]:
    """The value of each key that a recipe sets, by its dotted name."""
    sections = parse_yaml(FILE, FILE)
    used = ["paper", "tuned", "fine-tuning"][: 3 if fine_tuning else 2 if recipe == "tuned" else 1]
    values: dict[str, Any] = {}
    for section in (sections[name] for name in used):
        values |= {key: value for key, value in section.items() if "." in key} | section.get(method, {})
    return values
