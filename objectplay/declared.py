"""What dvc.yaml declares: the workspace's paths, and each stage's parameters and files."""

from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from common.settings import parse_yaml
from objectplay.params import TEMPLATE, Params

PIPELINE, LOCK = Path("dvc.yaml"), Path("dvc.lock")
BUILD, SHARDS, DIGESTS = Path("data/build"), Path("data/shards"), Path("data/digests")
COUNTS, RUN, RESULTS, STAMPS = (
    Path("data/counts.json"),
    Path("runs/pretrain"),
    Path("results"),
    Path("stamps"),
)


@cache
def _stages() -> dict[str, Any]:
    return parse_yaml(TEMPLATE / "stages.yaml", PIPELINE)["stages"]


def definition(stage: str) -> dict[str, Any]:
    """A stage as the packaged dvc.yaml declares it."""
    return _stages()[stage].get("do", _stages()[stage])


def fill_in(text: str, params: Params, dataset: str = "") -> str:
    """A key or a path of dvc.yaml, as DVC reads it."""
    values = {"${profile}": params.profile, "${pairs.fps}": str(params.pairs.fps), "${key}": dataset}
    return reduce(lambda filled, pair: filled.replace(*pair), values.items(), text)


def watched_keys(stage: str, params: Params, dataset: str = "") -> list[str]:
    return [fill_in(key, params, dataset) for key in definition(stage).get("params", [])]


def watched_values(stage: str, params: Params, dataset: str = "") -> dict[str, Any]:
    tree = params.model_dump(by_alias=True)
    return {key: reduce(getitem, key.split("."), tree) for key in watched_keys(stage, params, dataset)}
