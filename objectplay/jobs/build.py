"""The jobs from videos to shards. Each imports its stage when it runs, and so only the libraries it needs."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from objectplay import revisions
from objectplay.core.console import say
from objectplay.core.errors import out_of_memory
from objectplay.core.experiments import in_workspace
from objectplay.core.files import digest, fingerprint, read_json, write_text
from objectplay.core.locations import Location, signature
from objectplay.core.parallel import Pool, cores
from objectplay.params import Params
from objectplay.stages import BOXES, COUNTS, CROPS_TABLE, MANIFEST, PAGE, TRACKS
from objectplay.workspace import first_release
from objectplay.workspace.outputs import Output, lock_output
from objectplay.workspace.ownership import is_ours

if TYPE_CHECKING:
    from objectplay.pipeline.manifest import Manifest

DEMO = Path("data/demo")
NO_TRACKS = '{"completed":[]}'
NO_PAGE = """<!doctype html><meta name="generator" content="objectplay review">
<title>No boxes to review</title>
<p>Nothing was tracked, as the profile's boxes do not include <code>auto</code>.
"""


def pool_of(params: Params, workers: int | None = None) -> Pool:
    """Who runs the job for each video."""
    if not params.cluster:
        return Pool(workers or cores())
    from objectplay.cluster.client import Cluster

    return Cluster(workers or cores(), params.cluster)


def is_demo(params: Params) -> bool:
    return params.data.videos.resolve() == in_workspace(DEMO).resolve()


def scan(params: Params, output: Output, pool: Pool) -> "Manifest":
    from objectplay.pipeline.stages.scan import scan

    data = params.data
    if is_demo(params):
        from objectplay.pipeline.demo.videos import render

        render(in_workspace(DEMO), workers=pool.workers)
    cache = output.cache(f"videos-{params.profile}", revisions.version("scan"))
    return scan(data.inputs, cache=cache, pool=pool)


def track(params: Params, build: Path, into: Path, output: Output, pool: Pool) -> None:
    """DVC wants both files from every run, so without a tracker they say that there is nothing."""
    if not read_json(build / MANIFEST.name).get("tracker"):
        write_text(into / TRACKS.name, NO_TRACKS)
        write_text(into / PAGE.name, NO_PAGE)
        return
    from objectplay.jobs.track import track
    from objectplay.pipeline.manifest import Manifest, save_completed

    tracks = track(params, Manifest.load(build / MANIFEST.name), into / PAGE.name, output, pool)
    save_completed(tracks, into / TRACKS.name)
    say(f"To review the boxes, open {output.folder / PAGE.name}.")


def boxes(params: Params, build: Path, into: Path) -> None:
    from objectplay.pipeline.manifest import Manifest
    from objectplay.pipeline.stages.boxes import boxes

    manifest = Manifest.load(build / MANIFEST.name, build / TRACKS.name)
    boxes(manifest, params.crops.rates, params.split, into / BOXES.name, into / COUNTS.name)


def crops_cache(profile: str, output: Output) -> Path:
    """The folder of each video's crops, from this profile's latest build."""
    first_release.adopt_cache(output, f"crops-{profile}", "extract")
    return output.cache(f"crops-{profile}", revisions.version("extract"))


@out_of_memory("Lower crops.size, or build with fewer --workers.")
def extract(params: Params, build: Path, into: Path, output: Output, pool: Pool) -> None:
    from objectplay.pipeline.stages.extract import extract

    cache = crops_cache(params.profile, output)
    extract(
        params.data.videos,
        build / MANIFEST.name,
        build / BOXES.name,
        params.crops,
        into,
        cache=cache,
        pool=pool,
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


def build(params: Params, out: Location, pool: Pool) -> None:
    """All five stages, with what passes between them in the scratch folder."""
    with lock_output(out) as output:
        reserve_shards(params, output)
        output.reserve([PAGE.name] * (params.data.inputs.keyword == "auto"))
        between = output.cache("between", "stages")
        shutil.rmtree(between)  # what a killed build has left
        between.mkdir()
        try:
            scan(params, output, pool).save(between / MANIFEST.name)
            if params.data.inputs.keyword == "auto":
                track(params, between, between, output, pool)
                # At once, as the page is the remedy if no video gives a sample.
                (between / PAGE.name).replace(output.staging / PAGE.name)
                output.publish()
            elif is_ours(out / PAGE.name) and (output.scratch / "kept" / f"strips-{params.profile}").exists():
                (out / PAGE.name).unlink()  # of an earlier build
            boxes(params, between, between)
            extract(params, between, between, output, pool)
            _shard_unless_unchanged(params, between, output)
        finally:
            shutil.rmtree(between)


def _shard_unless_unchanged(params: Params, build: Path, output: Output) -> None:
    """As DVC would. Packing takes seconds, and uploading far longer."""
    made_from = [fingerprint(build / table.name) for table in (BOXES, CROPS_TABLE)]

    def note() -> Path:
        files = {str(name): signature(output.folder / name) for name in output.shard_files()}
        notes = output.cache("shards", revisions.version("shard"))
        return notes / digest(made_from, revisions.version("extract"), files)

    if note().exists():
        say(f"{output.folder} is up to date.")
    else:
        output.clear_cache("shards")
        shard(params, build, output, params.crops.rates)
        note().touch()


def reserve_shards(params: Params, output: Output) -> None:
    """Refuse at once if a user's file has the name of one of the shards' files."""
    names = ("index.json", "samples.parquet", "README.md", "train-000000.tar")
    output.reserve(f"{rate}fps/{name}" for rate in params.crops.rates for name in names)
