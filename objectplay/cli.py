"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
import os
import signal
import sys
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from objectplay.core.errors import UserError

if TYPE_CHECKING:
    from objectplay.core.locations import Location
    from objectplay.params import Params
    from objectplay.workspace.outputs import Output

app = Typer(
    help="From videos of objects to WebDataset shards, an encoder, its evaluation and a recogniser.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _location(typed: str) -> "Location":
    from objectplay.core.locations import location

    return location(typed)


def _local(typed: str) -> Path:
    if not isinstance(path := _location(typed), Path):
        raise UserError(
            f"{path}: only videos, box files and shards may be URLs. Give a path on this machine."
        )
    return path


Overrides = Annotated[
    list[str] | None, Option("-S", "--set-param", metavar="KEY=VALUE", help="Override a key of params.yaml.")
]
ShardsFolder = Annotated[
    str, Argument(metavar="SHARDS", help="The folder or URL that holds 1fps/, 3fps/ and so on.")
]
Run = Annotated[Path, Option(metavar="FOLDER", parser=_local, help="The folder that pretrain wrote.")]
Out = Annotated[
    Path, Option(metavar="FOLDER", parser=_local, help="The folder to write. Your other files in it stay.")
]
Videos = Annotated[str, Argument(metavar="VIDEOS", help="The video folder, or its URL.")]
Address = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers do the work.")
]
Workers = Annotated[int | None, Option(min=1, max=1024, help="Default: one for each core.")]
Layout = Annotated[
    str | None, Option(metavar="PATTERN", help="How paths give labels. Default: {class}/{object}.")
]
FrameRate = Annotated[float | None, Option(metavar="FPS", help="Of folders of frames. Default: 30.")]
Tracker = Annotated[
    str | None, Option(metavar="MODEL", help="A SAM 2.1 model's name or folder. Default: the tiny one.")
]


def _params(overrides: list[str] | None, **options: object) -> "Params":
    """`options` are the keys that a command has options for."""
    import json

    from objectplay.params import load

    given = [
        f"{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in options.items()
        if value is not None
    ]
    return load([*(overrides or []), *given])


def _publishing(out: "Location", job: str, *, is_file: bool = False) -> "AbstractContextManager[Output]":
    from objectplay.workspace.outputs import publishing

    return publishing(out.parent, job, out) if is_file else publishing(out, job)


def _for_shards(shards: "Location", overrides: list[str] | None) -> "Params":
    """Shards of the task `objects` bring that task with them, and one rate's folder its pairs.fps."""
    from objectplay.training.data.index import holds_any_shards, named_rate, task_at

    rate = named_rate(shards)
    of_objects = holds_any_shards(shards) and task_at(shards) == "objects"
    implied = ["task=objects"] * of_objects + [f"pairs.fps={rate}"] * bool(rate)
    return _params(implied + (overrides or []))


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    videos: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Videos or photographs of your objects, to tell those apart."),
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Make a git and DVC repository in which `dvc repro` works."""
    from objectplay.params import parse_overrides
    from objectplay.workspace.init import init

    changes = parse_overrides(overrides or [])
    if videos:
        from objectplay.workspace.own_objects import profile_for

        changes = profile_for(_location(videos), folder, changes)
    init(folder, changes)


@app.command()
def identify(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Photographs, videos, or folders of them.")
    ],
    recogniser: Annotated[
        Path, Option(metavar="DIR", parser=_local, help="The folder that dvc repro or enrol wrote.")
    ] = Path("runs/recogniser"),
    fps: Annotated[int, Option(min=1, max=240, help="Frames a second to sample from a video.")] = 3,
) -> None:
    """Say which of your objects each image shows, as CSV."""
    from objectplay.jobs.identify import identify

    identify(paths, recogniser, fps)


@app.command()
def enrol(shards: ShardsFolder, run: Run, out: Out, overrides: Overrides = None) -> None:
    """Make a recogniser of the objects in the shards, without training."""
    from objectplay.jobs import train

    with _publishing(out, "enrol") as output:
        train.enrol(_params(overrides), _location(shards), run, output)


@app.command()
def upgrade() -> None:
    """Bring this workspace's dvc.yaml and params.yaml up to date."""
    from objectplay.upgrade.command import upgrade

    upgrade()


@app.command()
def build(
    videos: Videos,
    boxes: Annotated[
        list[str], Option(metavar="FILE", help="A box file, or auto, whole or masks. Repeat it for several.")
    ],
    out: Annotated[
        str, Option(metavar="SHARDS", help="The folder or URL to write. Your other files in it stay.")
    ],
    layout: Layout = None,
    frame_rate: FrameRate = None,
    tracker: Tracker = None,
    workers: Workers = None,
    cluster: Address = None,
    overrides: Overrides = None,
) -> None:
    """Turn videos and boxes into shards."""
    from objectplay.jobs.build import build, pool_of

    params = _params(overrides, layout=layout, frame_rate=frame_rate, tracker=tracker, cluster=cluster)
    folder, files = _location(videos), list(map(_location, boxes))
    credit = params.data.credit if folder.resolve() == params.data.videos.resolve() else ""
    with _publishing(_location(out), "shard") as output:
        build(params.with_data(videos=folder, boxes=files, credit=credit), output, pool_of(params, workers))


@app.command()
def track(
    videos: Videos,
    out: Annotated[str, Option(metavar="CSV", help="The box table to write. boxes.html goes beside it.")],
    boxes: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Boxes to start from, or fixes. Repeat it for several."),
    ] = None,
    layout: Layout = None,
    frame_rate: FrameRate = None,
    tracker: Tracker = None,
    workers: Workers = None,
    cluster: Address = None,
    overrides: Overrides = None,
) -> None:
    """Find and follow each video's object, and write a page for reviewing the boxes."""
    from objectplay.jobs.build import pool_of, scan
    from objectplay.jobs.track import track
    from objectplay.pipeline.sources.table import write_box_table
    from objectplay.stages import PAGE

    params = _params(overrides, layout=layout, frame_rate=frame_rate, tracker=tracker, cluster=cluster)
    params = params.with_data(videos=_location(videos), boxes=list(map(_location, ["auto", *(boxes or [])])))
    table, pool = _location(out), pool_of(params, workers)
    if table.is_dir() or table.name == PAGE:
        raise UserError(f"--out {table} must name the box table to write, such as boxes.csv.")
    if table.resolve() in [path.resolve() for path in params.data.boxes]:
        raise UserError(f"{table} is one of the box files to read. Give --out another name.")
    with _publishing(table, "track", is_file=True) as output:
        output.reserve([PAGE])
        tracks, doubts = track(params, scan(params, pool), output.staging / PAGE, output, pool)
        write_box_table(tracks, output.staging / table.name)
    print(f"Wrote {table}.\n{doubts}To review the boxes, open {table.with_name(PAGE)}.", file=sys.stderr)


@app.command()
def pairs(
    shards: ShardsFolder,
    epoch: Annotated[int, Option(min=0, help="Counted from 0.")] = 0,
    overrides: Overrides = None,
) -> None:
    """Print the pairs that pretrain would draw, as CSV."""
    from objectplay.training.data.batches import Batches
    from objectplay.training.data.shards import Shards

    settings = _for_shards(_location(shards), overrides).pretraining
    batches = Batches(Shards(_location(shards), settings.pairs.fps), settings)
    keys, (anchors, positives) = batches.samples["key"], batches.sampler.draw(epoch)
    print("anchor,positive", *(keys[anchors] + "," + keys[positives]), sep="\n")


@app.command()
def pretrain(shards: ShardsFolder, out: Out, overrides: Overrides = None) -> None:
    """Train an encoder. A killed run continues when repeated."""
    from objectplay.jobs import launch, train

    params = _for_shards(path := _location(shards), overrides)
    launch.end_with_parent()
    if launch.is_main_rank():
        with _publishing(out, "pretrain") as output:
            train.pretrain(params, path, output)
    else:
        train.pretrain_as_other_rank(params, path)


@app.command()
def evaluate(
    shards: ShardsFolder,
    run: Run,
    out: Out,
    report: Annotated[bool, Option(help="The page, figures and tables.")] = True,
    overrides: Overrides = None,
) -> None:
    """Score an encoder on the test objects, and write its report."""
    from objectplay.jobs import train

    with _publishing(out, "evaluate") as output:
        train.evaluate(_params(overrides), _location(shards), run, output)
    if report:
        with _publishing(out, "report") as output:
            train.report(run, out, output)


@app.command()
def embed(
    source: Annotated[str, Argument(metavar="SHARDS_OR_FOLDER", help="Shards, or a folder of images.")],
    run: Run,
    out: Annotated[Path, Option(metavar="FILE", parser=_local, help="The Parquet file to write.")],
    overrides: Overrides = None,
) -> None:
    """Write each image's features, as evaluate uses them."""
    from objectplay.jobs import train

    with _publishing(out, "embed", is_file=True) as output:
        train.embed(_params(overrides), _location(source), run, output.staging / out.name)
    print(f"Wrote {out}", file=sys.stderr)


@app.command()
def transfer(
    dataset: Annotated[
        str, Argument(metavar="DATASET", help="A folder, a recipe, or a name in transfer.datasets.")
    ],
    run: Run,
    out: Out,
    overrides: Overrides = None,
) -> None:
    """Score an encoder on another data set."""
    from objectplay.jobs import train

    params = _params(overrides)
    with _publishing(out, "transfer") as output:
        train.transfer(params, params.datasets.get(dataset) or _local(dataset), run, output)


@app.command()
def study(
    name: Annotated[str, Argument(metavar="NAME", help="paper, or one of your own in studies/NAME.yaml.")],
    list_runs: Annotated[
        bool, Option("--list", help="Print a line for each training run, and stop.")
    ] = False,
    table: Annotated[list[str] | None, Option(help="Run only this table. Repeat it for several.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Runs at once. Default: one for each GPU.")] = None,
    overrides: Overrides = None,
) -> None:
    """Run a list of settings over seeds, and write a report."""
    from objectplay.study.plan import plan_study

    plan = plan_study(name, overrides or [])
    if list_runs:
        print(*plan.listing(table), sep="\n")
    else:
        from objectplay.study.run import run_study

        run_study(plan, table, jobs)


@app.command()
def preview(
    shards: ShardsFolder = "data/shards",
    video: Annotated[str | None, Option(help="Also draw the boxes into this video.")] = None,
    videos: Annotated[str | None, Option(metavar="FOLDER", help="Default: the profile's.")] = None,
    boxes: Annotated[list[str] | None, Option(metavar="FILE", help="Default: the profile's.")] = None,
    layout: Layout = None,
    frame_rate: FrameRate = None,
    out: Out = Path("preview"),
    overrides: Overrides = None,
) -> None:
    """Draw a contact sheet of crops, and a video with its boxes."""
    from objectplay.jobs.preview import clip, sheet

    params = _params(overrides, layout=layout, frame_rate=frame_rate)
    data = params.data
    if video and not boxes and not all(path.exists() for path in data.box_files):
        raise UserError(
            "To draw the boxes, give their file with --boxes, and the video folder with --videos."
        )
    folder, files = _location(videos) if videos else data.videos, list(map(_location, boxes or []))
    with _publishing(out, "preview") as output:
        drawn = video and clip(params.with_data(videos=folder, boxes=files or data.boxes), video, output)
        if _location(shards).exists() or not video:
            sheet(_location(shards), drawn, output)


@app.command()
def cache(
    trim: Annotated[
        float | None, Option(metavar="DAYS", min=0, help="Delete what has not been used for so long. 0: all.")
    ] = None,
) -> None:
    """Show the size of the cache that all workspaces share, or trim it."""
    from objectplay.core.cache import USER_CACHE, trim_user_cache, user_cache_root

    print(user_cache_root())
    for name, holds in USER_CACHE.items():
        print(f"{trim_user_cache(name, trim) / 1e6:10,.1f} MB  {name:10} {holds}")


@app.command(hidden=True)
def stage(
    name: str,
    run: Path = Path("runs/pretrain"),
    results: Path = Path("results"),
    item: Annotated[str, Option("--rate", "--dataset")] = "",
    stamp: str = "",
    overrides: Overrides = None,
) -> None:
    """Run one stage of dvc.yaml."""
    from objectplay.repro.run import run_stage

    run_stage(name, overrides or [], run, results, item, stamp)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up as after Ctrl-C
    warnings.filterwarnings("ignore", "Image size")  # Pillow warns from 89 megapixels, which phones exceed
    atexit.register(gc.freeze)  # a last search for garbage would take a second after torch
    try:
        app(prog_name="objectplay")
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        reason = os.strerror(error.errno) if error.errno else error
        sys.exit(f"error: {where}{reason}. Finished work is kept; put that right and run the command again.")
