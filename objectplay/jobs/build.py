"""The jobs from videos to shards. Each imports its stage when it runs, and so only the libraries it needs."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from objectplay import revisions
from objectplay.core.errors import out_of_memory
from objectplay.core.experiments import in_workspace
from objectplay.params import Params
from objectplay.pipeline.settings import Inputs
from objectplay.stages import BOXES, COUNTS, MANIFEST
from objectplay.workspace import first_release
from objectplay.workspace.outputs import Output, lock_output


def is_demo(params: Params) -> bool:
    return params.data.videos.resolve() == in_workspace(Path("data/demo")).resolve()


def scan(params: Params, into: Path, output: Output, workers: int) -> None:
    from objectplay.pipeline.stages.scan import scan

    data = params.data
    if is_demo(params):
        from objectplay.pipeline.demo.videos import render

        render(data.videos, workers=workers)
    cache = output.cache(f"videos-{params.profile}", revisions.version("scan"))
    inputs = Inputs(data.videos, data.boxes, data.exclude, data.credit)
    scan(inputs, into / MANIFEST.name, cache=cache, workers=workers)


def boxes(params: Params, build: Path, into: Path) -> None:
    from objectplay.pipeline.stages.boxes import boxes

    boxes(build / MANIFEST.name, params.crops.rates, params.split, into / BOXES.name, into / COUNTS.name)


def crops_cache(profile: str, output: Output) -> Path:
    """The folder of each video's crops, from this profile's latest build."""
    first_release.adopt_cache(output, f"crops-{profile}", "extract")
    return output.cache(f"crops-{profile}", revisions.version("extract"))


@out_of_memory("Lower crops.size, or build with fewer --workers.")
def extract(params: Params, build: Path, into: Path, output: Output, workers: int) -> None:
    from objectplay.pipeline.stages.extract import extract

    cache = crops_cache(params.profile, output)
    extract(
        params.data.videos,
        build / MANIFEST.name,
        build / BOXES.name,
        params.crops,
        into,
        cache=cache,
        workers=workers,
        find_earlier=partial(first_release.find_crops, cache, params.crops),
    )


def shard(
    params: Params, build: Path, output: Output, rates: list[int], check: Callable[[], None] = lambda: None
) -> None:
    """Replace the shards of these rates, and remove those of the rates that crops.rates does not list.

    `check` runs just before the shards are moved into place, and may refuse them.
    """
    from objectplay.pipeline.stages.moved_objects import report_moved_objects
    from objectplay.pipeline.stages.shard import shard

    shard(build / BOXES.name, build, output.staging, rates)
    check()
    if params.crops.rates[0] in rates:
        report_moved_objects(output.folder, output.staging)
    output.publish(output.shard_files(keep_rates=set(params.crops.rates) - set(rates)))


def build(params: Params, out: Path, workers: int) -> None:
    """All four stages, with what passes between them in the scratch folder."""
    with lock_output(out) as output:
        reserve_shards(params, output)
        between = output.cache("between", "stages")
        shutil.rmtree(between)  # what a killed build has left
        between.mkdir()
        try:
            scan(params, between, output, workers)
            boxes(params, between, between)
            extract(params, between, between, output, workers)
            shard(params, between, output, params.crops.rates)
        finally:
            shutil.rmtree(between)


def reserve_shards(params: Params, output: Output) -> None:
    """Refuse at once if a user's file has the name of one of the shards' files."""
    names = ("index.json", "samples.parquet", "README.md", "train-000000.tar")
    output.reserve(f"{rate}fps/{name}" for rate in params.crops.rates for name in names)
