"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from objectplay.core.errors import UserError

if TYPE_CHECKING:
    from objectplay.core.locations import Location
    from objectplay.params import Params

app = Typer(
    help="From videos of objects to WebDataset shards, a SimCLR encoder and its evaluation.",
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


@app.command()
def init(folder: Annotated[Path, Argument(metavar="DIR")], overrides: Overrides = None) -> None:
    """Make a git and DVC repository in which `dvc repro` works."""
    from objectplay.workspace.init import init

    init(folder, overrides or [])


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
    build(
        params.with_data(videos=folder, boxes=files, credit=credit), _location(out), pool_of(params, workers)
    )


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
    from objectplay.jobs.build import pool_of
    from objectplay.jobs.track_table import track_to_table

    params = _params(overrides, layout=layout, frame_rate=frame_rate, tracker=tracker, cluster=cluster)
    params = params.with_data(videos=_location(videos), boxes=list(map(_location, ["auto", *(boxes or [])])))
    track_to_table(params, _location(out), pool_of(params, workers))


@app.command()
def pairs(
    shards: ShardsFolder,
    epoch: Annotated[int, Option(min=0, help="Counted from 0.")] = 0,
    overrides: Overrides = None,
) -> None:
    """Print the pairs that pretrain would draw, as CSV."""
    from objectplay.training.data.batches import Batches
    from objectplay.training.data.shards import Shards

    settings = _params(overrides).pretraining
    batches = Batches(Shards(_location(shards), settings.pairs.fps), settings)
    keys, (anchors, positives) = batches.samples["key"], batches.sampler.draw(epoch)
    print("anchor,positive", *(keys[anchors] + "," + keys[positives]), sep="\n")


@app.command()
def pretrain(shards: ShardsFolder, out: Out, overrides: Overrides = None) -> None:
    """Train an encoder. A killed run continues when repeated."""
    from objectplay.jobs import train

    train.pretrain(_params(overrides), _location(shards), out)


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

    train.evaluate(_params(overrides), _location(shards), run, out)
    if report:
        train.report(run, out)


@app.command()
def embed(
    source: Annotated[str, Argument(metavar="SHARDS_OR_FOLDER", help="Shards, or a folder of images.")],
    run: Run,
    out: Annotated[Path, Option(metavar="FILE", parser=_local, help="The Parquet file to write.")],
    overrides: Overrides = None,
) -> None:
    """Write each image's features, as evaluate uses them."""
    from objectplay.jobs import train

    train.embed(_params(overrides), _location(source), run, out)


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
    train.transfer(params, params.datasets.get(dataset) or _local(dataset), run, out)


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
    if video and not boxes and not all(path.exists() for path in data.inputs.box_files):
        raise UserError(
            "To draw the boxes, give their file with --boxes, and the video folder with --videos."
        )
    folder, files = _location(videos) if videos else data.videos, list(map(_location, boxes or []))
    name = video and clip(params.with_data(videos=folder, boxes=files or data.boxes), video, out)
    if _location(shards).exists() or not video:
        sheet(_location(shards), name, out)


@app.command(hidden=True)
def stage(
    name: str,
    run: Path | None = None,
    results: Path | None = None,
    dataset: str = "",
    rate: int = 0,
    overrides: Overrides = None,
) -> None:
    """Run one stage of dvc.yaml."""
    from objectplay.repro.run import run_stage

    run_stage(name, overrides or [], run, results, dataset, rate)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up as after Ctrl-C
    atexit.register(gc.freeze)  # a last search for garbage would take a second after torch
    try:
        app(prog_name="objectplay")
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        reason = os.strerror(error.errno) if error.errno else error
        sys.exit(f"error: {where}{reason}. Finished work is kept; put that right and run the command again.")
