"""The jobs from videos to shards. Each imports its stage when it runs, and so only the libraries it needs.

The first four write into `build`, a folder that is DVC's or a temporary one.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from objectplay import revisions
from objectplay.core.cache import Cache
from objectplay.core.console import say
from objectplay.core.errors import out_of_memory
from objectplay.core.files import fingerprint, sha256
from objectplay.core.locations import Location, in_workspace
from objectplay.core.parallel import Pool, cores
from objectplay.params import Params
from objectplay.stages import BOXES, COUNTS, MANIFEST, PAGE, TRACKS
from objectplay.workspace.outputs import CARD, Output, beside, publishing
from objectplay.workspace.ownership import Record

if TYPE_CHECKING:
    from objectplay.pipeline.manifest import Manifest

DEMO = Path("data/demo")


def pool_of(params: Params, workers: int | None = None) -> Pool:
    """Who runs the job for each video."""
    if not params.cluster:
        return Pool(workers or cores())
    from objectplay.cluster.client import Cluster

    return Cluster(workers or cores(), params.cluster)


def is_demo(params: Params) -> bool:
    return params.data.videos.resolve() == in_workspace(DEMO).resolve()


def scan(params: Params, pool: Pool, only: str = "") -> "Manifest":
    from objectplay.pipeline.stages.scan import scan

    if is_demo(params):
        from objectplay.pipeline.demo.videos import render

        render(in_workspace(DEMO), workers=pool.workers)
    return scan(params.data, version=revisions.version("scan"), pool=pool, only=only)


def track(params: Params, build: Path, page: Path, output: Output, pool: Pool) -> str:
    """Returns which videos need a look."""
    from objectplay.jobs.track import track
    from objectplay.pipeline.manifest import Manifest, save_json

    tracks, doubts = track(params, Manifest.load(build / MANIFEST), page, output, pool)
    save_json({"completed": tracks, "doubts": doubts}, build / TRACKS)
    return doubts


def boxes(params: Params, build: Path, counts: Path) -> None:
    from objectplay.pipeline.manifest import Manifest
    from objectplay.pipeline.stages.boxes import boxes

    manifest, built_from = Manifest.load(build / MANIFEST, build / TRACKS), fingerprint(build / MANIFEST)
    boxes(manifest, built_from, params.crops.rates, params.split, build / BOXES, counts)


def crop_cache(params: Params, output: Output) -> Cache:
    return output.cache(f"crops-{params.profile}", revisions.version("extract"))


@out_of_memory("Lower crops.size, or build with fewer --workers.")
def extract(params: Params, build: Path, cache: Cache, pool: Pool) -> None:
    from objectplay.pipeline.stages.extract import extract

    extract(params.data.videos, build / MANIFEST, build / BOXES, params.crops, build, cache=cache, pool=pool)


def reserve_shards(params: Params, output: Output) -> None:
    for rate in params.crops.rates:
        output.reserve(["index.json", "samples.parquet", "train-000000.tar"], f"{rate}fps")


def shard(params: Params, build: Path, output: Output, rates: list[int]) -> None:
    """Replace the shards of these rates, and remove those of the rates that crops.rates does not list."""
    from objectplay.pipeline.stages.moved_objects import report_moved_objects
    from objectplay.pipeline.stages.shard import shard

    shard(build / BOXES, build, output.staging, rates)
    if params.crops.rates[0] in rates:
        report_moved_objects(output.folder, output.staging)
    present = {int(path.name[:-3]) for path in output.folder.glob("*fps") if path.name[:-3].isdecimal()}
    for rate in {*rates, *(present - set(params.crops.rates))}:
        output.supersede(f"{rate}fps")


def build(params: Params, output: Output, pool: Pool) -> None:
    """All five stages."""
    reserve_shards(params, output)
    output.supersede()
    (manifest := scan(params, pool)).save(output.work / MANIFEST)
    last_words = ""
    if manifest.tracker:
        # It shows whole frames, so it lies outside the folder that gets shared. It is published at once, as
        # it is the remedy if no video gives a sample.
        page = beside(output.folder, PAGE)
        with publishing(page.parent, "track", page) as review:
            doubts = track(params, output.work, review.staging / page.name, review, pool)
        last_words = f"{doubts}To review the boxes, open {page}."
    try:
        _from_tracks(params, output, pool)
    finally:
        if last_words:
            say(last_words)


def _from_tracks(params: Params, output: Output, pool: Pool) -> None:
    boxes(params, output.work, output.work / COUNTS.name)
    extract(params, output.work, crop_cache(params, output), pool)

    # As DVC would, leave unchanged shards alone. Packing takes seconds, and uploading far longer.
    indexes = output.cache("indexes", revisions.version("shard"))
    inputs = sorted(map(fingerprint, output.work.glob("*.parquet")))
    names = [f"{rate}fps" for rate in params.crops.rates]
    if all(_is_whole(output.folder / name, indexes.get([name, inputs])) for name in names):
        say(f"{output.folder} is up to date.")
    else:
        shard(params, output.work, output, params.crops.rates)
        indexes.keep_only(indexes.add([name, inputs], output.staging / name / "index.json") for name in names)


def _is_whole(folder: Location, index: Path | None) -> bool:
    """Whether the folder has this index, and all that was written with it."""
    record = Record(folder, "shard")
    is_whole = set(record.files) <= {*record.unchanged, CARD} and (folder / CARD).exists()
    return bool(index and is_whole and record.unchanged.get("index.json") == sha256(index))
