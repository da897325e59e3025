"""A workspace's paths, and what the packaged dvc.yaml declares of each stage."""

from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from objectplay.params import Params, packaged

PIPELINE, LOCK, STAMPS = Path("dvc.yaml"), Path("dvc.lock"), Path("stamps")
BUILD, SHARDS, DIGESTS = Path("data/build"), Path("data/shards"), Path("data/digests")
COUNTS, RUN, RESULTS = Path("data/counts.json"), Path("runs/pretrain"), Path("results")
MANIFEST, TRACKS, BOXES, PAGE = "manifest.json", "tracks.json", "boxes.parquet", "boxes.html"  # within BUILD
RECOGNISER = Path("runs/recogniser")
BUILDING = ("track", "boxes", "extract", "shard")  # the stages that cannot run again without the videos
# evaluate watches these only to refuse shards that they did not build.
_ONLY_CHECKED = ("crops", "split", "profiles.${profile}")


def name_of(entry: str | dict[str, Any]) -> str:
    """An entry of dvc.yaml's lists is a name, or a name with options."""
    return entry if isinstance(entry, str) else next(iter(entry))


def declared(stage: str, *fields: str) -> list[str]:
    """The keys or paths in these fields of a stage, with DVC's ${...}."""
    block = packaged("dvcyaml")["stages"].get(stage, {})
    return [name_of(entry) for field in fields for entry in block.get("do", block).get(field, [])]


def file_names(stage: str) -> list[str]:
    """What a training stage writes, with or without DVC, apart from its record."""
    names = (Path(path).name for path in declared(stage, "outs", "metrics"))
    return [name for name in names if name.find(".") > 0]


def fill_in(text: str, params: Params, dataset: str = "") -> str:
    """A declared key or path, as DVC reads it."""
    values = {"${profile}": params.profile, "${pairs.fps}": str(params.pairs.fps), "${key}": dataset}
    return reduce(lambda filled, pair: filled.replace(*pair), values.items(), text)


def paths_of(
    stage: str, fields: list[str], params: Params, dataset: str, run: Path, results: Path
) -> list[Path]:
    """Those in these fields, apart from stamps, with `run` and `results` in place of the usual folders."""
    paths = [Path(fill_in(path, params, dataset)) for path in declared(stage, *fields)]
    for usual, own in ((RUN, run), (RESULTS, results), (RECOGNISER, recogniser_of(results))):
        paths = [own / path.relative_to(usual) if path.is_relative_to(usual) else path for path in paths]
    return [path for path in paths if path.parent != STAMPS]


def recogniser_of(results: Path) -> Path:
    """Each evaluation of a study has its own."""
    return RECOGNISER if results == RESULTS else results / RECOGNISER.name


def settings_of(
    stage: str, params: Params, dataset: str = "", *, checked_too: bool = False
) -> dict[str, Any]:
    """The values that decide a stage's result, by their keys."""
    left_out = _ONLY_CHECKED if stage == "evaluate" and not checked_too else ()
    keys = (fill_in(key, params, dataset) for key in declared(stage, "params") if key not in left_out)
    tree = params.model_dump(by_alias=True)
    return {key: reduce(getitem, key.split("."), tree) for key in keys}
