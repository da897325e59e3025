"""The stage table: what each stage reads, writes and watches, and which code it runs.

dvc.yaml is written from it, as are a study's stages. The commands take from it the files that they will
write, and the checks for stale results take the keys and files to compare.
"""

from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from objectplay.params import Params

PIPELINE, LOCK, STAMPS = Path("dvc.yaml"), Path("dvc.lock"), Path("stamps")
BUILD, SHARDS, DIGESTS = Path("data/build"), Path("data/shards"), Path("data/digests")
COUNTS, RUN, RESULTS = Path("data/counts.json"), Path("runs/pretrain"), Path("results")
MANIFEST, BOXES = BUILD / "manifest.json", BUILD / "boxes.parquet"
LIVE, REPORT = RUN / "dvclive", RESULTS / "report"
TRACKS, PAGE = BUILD / "tracks.json", BUILD / "boxes.html"
CROPS, CROPS_TABLE = BUILD / "crops", BUILD / "crops.parquet"
IMAGE_SIZE, EPOCHS = "profiles.${profile}.image_size", "profiles.${profile}.epochs"
# Besides the profile's keys, these are in stamps/profile. In a command, their absence would stop DVC itself.
STAMPED = ("profile", "model", "augment", "subset")


class Out(NamedTuple):
    """A file or folder that a stage writes."""

    path: Path
    in_git: bool = False  # rather than in DVC's cache
    persist: bool = False  # DVC does not delete it before the stage runs
    metric: bool = False


class ForEach(NamedTuple):
    """A stage for each entry of a parameter."""

    key: str
    option: str  # of the stage's command
    entry: str  # as DVC spells it


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Paths and keys may hold DVC's ${...}."""

    name: str
    description: str
    code: tuple[str, ...]  # modules, each with all that it imports, and packages, with all their modules
    revision: int  # raise it when the same input gives another output
    reads: tuple[Path, ...] = ()  # besides its own stamp
    watches: tuple[str, ...] = ()  # the keys of params.yaml that decide its result
    checks: tuple[str, ...] = ()  # the keys with which its inputs must have been made
    writes: tuple[Out, ...]
    for_each: ForEach | None = None
    always_runs: bool = False
    needs_videos: bool = True  # without them, new code or settings cannot run it again

    @property
    def dependencies(self) -> tuple[Path, ...]:
        return () if self.always_runs else (*self.reads, STAMPS / self.name)

    @property
    def file_names(self) -> list[str]:
        """What its job writes, with or without DVC."""
        return [out.path.name for out in self.writes if out.path.suffix]

    def keys(self, params: Params, dataset: str = "") -> list[str]:
        """All the keys that DVC compares."""
        return [fill_in(key, params, dataset) for key in (*self.watches, *self.checks)]

    def settings(self, params: Params, dataset: str = "") -> dict[str, Any]:
        """The values that decide its result, by their keys."""
        return values_of([fill_in(key, params, dataset) for key in self.watches], params)


_TABLE = (
    Stage(
        name="scan",
        description="Check the parameters, find and inspect the videos, read the box files.",
        code=("pipeline.stages.scan", "pipeline.sources"),
        revision=3,
        writes=(Out(MANIFEST, persist=True), Out(STAMPS, in_git=True, persist=True)),
        always_runs=True,
    ),
    Stage(
        name="track",
        description="Where the profile's boxes include auto, find and follow the objects. Otherwise nothing.",
        code=("pipeline.stages.track", "pipeline.tracking"),
        revision=1,
        reads=(MANIFEST,),
        writes=(Out(TRACKS), Out(PAGE)),
    ),
    Stage(
        name="boxes",
        description="Pick each rate's frames, interpolate and square their boxes, assign the split.",
        code=("pipeline.stages.boxes",),
        revision=2,
        reads=(MANIFEST, TRACKS),
        watches=("crops.rates", "split"),
        writes=(Out(BOXES), Out(COUNTS, in_git=True)),
    ),
    Stage(
        name="extract",
        description="Decode each video once; crop, resize and encode.",
        code=("pipeline.stages.extract",),
        revision=2,
        reads=(MANIFEST, BOXES),
        watches=("crops.size", "crops.quality"),
        writes=(Out(CROPS), Out(CROPS_TABLE)),
    ),
    Stage(
        name="shard",
        description="Pack the crops as WebDataset shards, a folder for each rate.",
        code=("pipeline.stages.shard",),
        revision=3,
        reads=(BOXES, CROPS, CROPS_TABLE),
        watches=("profile",),
        writes=(
            Out(SHARDS / "${item}fps", persist=True),
            # What pretrain depends on, under both ways to type the rate.
            Out(DIGESTS / "${item}"),
            Out(DIGESTS / "${item}.0"),
        ),
        for_each=ForEach("crops.rates", "--rate", "${item}"),
    ),
    Stage(
        name="pretrain",
        description="Train an encoder.",
        code=("training.engine.pretrain", "training.methods"),
        revision=1,
        reads=(DIGESTS / "${pairs.fps}", STAMPS / "profile"),
        watches=("profile", IMAGE_SIZE, EPOCHS, "subset", "pairs", "model", "train", "augment", "validate"),
        writes=(
            *(
                Out(RUN / name)
                for name in ("encoder.pt", "head.safetensors", "history.csv", "pairs.png", "run.json")
            ),
            Out(LIVE),
        ),
        needs_videos=False,
    ),
    Stage(
        name="evaluate",
        description="Score the frozen encoder on unseen objects, by linear probe and kNN.",
        code=("training.evaluation.evaluate",),
        revision=3,
        reads=(SHARDS, RUN / "encoder.pt", RUN / "head.safetensors", RUN / "run.json"),
        watches=("evaluate", "validate"),
        # The whole profile, as DVC cannot watch a key that may be left out, such as its recipe.
        checks=("crops", "split", "profiles.${profile}"),
        writes=(
            Out(RESULTS / "provenance.json"),
            Out(RESULTS / "predictions.csv"),
            Out(RESULTS / "objects.csv"),
            Out(RESULTS / "similarity.csv"),
            Out(RESULTS / "confusion.png"),
            Out(RESULTS / "neighbours.png"),
            Out(RESULTS / "metrics.json", in_git=True, metric=True),
        ),
        needs_videos=False,
    ),
    Stage(
        name="report",
        description="Draw the run's curves and accuracies, as a page and as figures and tables for a paper.",
        code=("report",),
        revision=1,
        reads=(
            *(RUN / name for name in ("run.json", "history.csv")),
            *(
                RESULTS / name
                for name in (
                    "provenance.json",
                    "metrics.json",
                    "objects.csv",
                    "similarity.csv",
                    "neighbours.png",
                )
            ),
        ),
        writes=(Out(RESULTS / "report.html"), Out(REPORT)),
        needs_videos=False,
    ),
    Stage(
        name="transfer",
        description="Score the frozen encoder on another data set.",
        code=("training.evaluation.transfer",),
        revision=2,
        reads=(RUN / "encoder.pt", RUN / "run.json", STAMPS / "dataset-${key}"),
        watches=("transfer.head", "transfer.seed", "transfer.datasets.${key}"),
        writes=(
            Out(RESULTS / "transfer/${key}/provenance.json"),
            Out(RESULTS / "transfer/${key}/predictions.csv"),
            Out(RESULTS / "transfer/${key}/metrics.json", in_git=True, metric=True),
        ),
        for_each=ForEach("transfer.datasets", "--dataset", "${key}"),
        needs_videos=False,
    ),
)
STAGES = {stage.name: stage for stage in _TABLE}


def fill_in(text: str, params: Params, dataset: str = "") -> str:
    """A key or a path of the table, as DVC reads it."""
    values = {"${profile}": params.profile, "${pairs.fps}": str(params.pairs.fps), "${key}": dataset}
    return reduce(lambda filled, pair: filled.replace(*pair), values.items(), text)


def locate(path: Path, params: Params, dataset: str, run: Path, results: Path) -> Path:
    """A path of the table, for a stage that has `run` and `results` in place of the usual folders."""
    path = Path(fill_in(str(path), params, dataset))
    for usual, own in ((RUN, run), (RESULTS, results)):
        if path.is_relative_to(usual):
            return own / path.relative_to(usual)
    return path


def values_of(keys: list[str], params: Params) -> dict[str, Any]:
    tree = params.model_dump(by_alias=True)
    return {key: reduce(getitem, key.split("."), tree) for key in keys}
