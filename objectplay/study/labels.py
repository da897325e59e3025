"""Names for a study's runs and rows. None names a setting that its run did not use."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from objectplay.params import Params, resolve
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.used_settings import describe, flat, short_name, used_settings

Changes = dict[str, Any]
_IN_THE_START = ("train.method", "train.seed", "pairs.")


def used(params: Params) -> Changes:
    return {
        "recipe": params.data.recipe,
        **used_settings(params.pretraining),
        **flat({"evaluate": params.evaluate.model_dump()}),
    }


def is_used(key: str, params: Params) -> bool:
    """A gap of 0 is how `self` is reached, so it counts."""
    return key in used(params) or (
        key == "pairs.gap" and bool(params.data.epochs) and not params.train.supervised
    )


def run_name(params: Params, base: Changes, where: str) -> str:
    """Such as transform-3fps-fixed0_67-seed0. It names whatever else differs from the study's base."""
    pairs, train, own = params.pairs, params.train, used(params)
    method = own.get("train.method", "simclr")
    words = [] if method == "simclr" else [method]  # the paper's goes without saying
    words += [*filter(None, [own.get("pairs.positive")]), f"{pairs.fps}fps"]
    if own.get("pairs.gap", "any") != "any":
        words.append(f"{own.get('pairs.mode', 'gap')}{pairs.gap:g}")
    # A value that comes with the choice of recipe, method or weights is not named again.
    choices = {
        "recipe": params.data.recipe,
        "train.method": train.method,
        "model.weights": params.model.weights,
    }
    as_written = resolve(base, {}, where)
    usual = flat(resolve(base, choices, where).pretraining.model_dump())
    usual |= {"recipe": as_written.data.recipe, "model.weights": as_written.model.weights}
    own = dict(sorted(own.items(), key=lambda item: "." in item[0]), validation=params.validation)
    words += [
        f"{short_name(key)}_{_plain(value)}"[:60]
        for key, value in own.items()
        if key in usual and value != usual[key] and not key.startswith(_IN_THE_START)
    ]
    return re.sub(r"[^\w-]", "_", "-".join(words))[:150] + f"-seed{train.seed}"


def _plain(value: object) -> str:
    return "_".join(value) if isinstance(value, tuple) else str(value)


def evaluation_name(settings: Evaluate, usual: Evaluate) -> str:
    """Empty for the study's own settings."""
    words = (f"{key}_{value}" for key, value in settings if value != getattr(usual, key))
    return "-".join(words).replace(".", "_")


def differences(rows: Sequence[Params], changed: Iterable[str]) -> list[Changes]:
    """What each row ran with, of the keys that the table changes and in which its rows differ."""
    values, changed = [used(params) for params in rows], set(changed)
    keys = dict.fromkeys(key for own in values for key in own if key in changed or key.startswith("pairs."))
    differing = [key for key in keys if len({own[key] for own in values if key in own}) > 1]
    return [{key: own[key] for key in differing if key in own} for own in values]


def row_label(series: str, picked: Changes) -> str:
    return ", ".join(filter(None, [series, describe(picked)]))
