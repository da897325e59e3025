"""Each stage with its settings, scratch space and output. Commands and DVC stages both come through here.

Stages are imported when they are called, so that a command loads only the libraries that it needs.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from common.errors import out_of_memory
from objectplay import finished_runs, launch, revisions, upgrade_results
from objectplay.experiments import in_workspace
from objectplay.outputs import Output, claim
from objectplay.params import Params

Check = Callable[[], None]  # runs just before a result is moved into place, and may refuse it
RESULT_FILES = ("metrics.json", "provenance.json", "predictions.csv")


def is_demo(params: Params) -> bool:
    return params.data.videos.resolve() == in_workspace(Path("data/demo")).resolve()


def scan(params: Params, into: Path, output: Output, workers: int) -> None:
    from pipeline.scan import scan

    data = params.data
    if is_demo(params):
        from pipeline.demo import render

        render(data.videos, workers=workers)
    probes = output.kept(f"probes-{params.profile}", revisions.version("scan"))
    scan(
        data.videos,
        data.boxes,
        data.exclude,
        data.credit,
        into / "manifest.json",
        scratch=probes,
        workers=workers,
    )


def boxes(params: Params, build: Path, into: Path) -> None:
    from pipeline.boxes import boxes

    boxes(
        build / "manifest.json",
        params.crops.rates,
        params.split,
        into / "boxes.parquet",
        into / "counts.json",
    )


@out_of_memory("Lower crops.size, or build with fewer --workers.")
def extract(params: Params, build: Path, into: Path, output: Output, workers: int) -> None:
    from pipeline.extract import extract

    upgrade_results.adopt_kept(output, f"crops-{params.profile}", "extract")
    parts = output.kept(f"crops-{params.profile}", revisions.version("extract"))
    manifest, table = build / "manifest.json", build / "boxes.parquet"
    extract(params.data.videos, manifest, table, params.crops, into, scratch=parts, workers=workers)


def shard(params: Params, build: Path, output: Output, rates: list[int], check: Check = lambda: None) -> None:
    """Replace the shards of these rates, and remove those of the rates that crops.rates does not list."""
    from pipeline.moved_objects import report_moved_objects
    from pipeline.shard import shard

    shard(build / "boxes.parquet", build, output.staging, rates)
    check()
    if params.crops.rates[0] in rates:
        report_moved_objects(output.folder, output.staging)
    output.publish(output.shard_files(keep_rates=set(params.crops.rates) - set(rates)))


def build(params: Params, out: Path, workers: int) -> None:
    """All four stages of the pipeline, with what passes between them in the scratch folder."""
    with claim(out) as output:
        reserve_shards(params, output)
        between = output.kept("between", "stages")
        try:
            scan(params, between, output, workers)
            boxes(params, between, between)
            extract(params, between, between, output, workers)
            shard(params, between, output, params.crops.rates)
        finally:
            shutil.rmtree(between)


def reserve_shards(params: Params, output: Output) -> None:
    names = ("index.json", "samples.parquet", "README.md", "train-000000.tar")
    output.reserve(f"{rate}fps/{name}" for rate in params.crops.rates for name in names)


@out_of_memory("Lower train.batch_size, or the profile's image_size.")
def pretrain(params: Params, shards: Path, out: Path, check: Check = lambda: None) -> None:
    launch.need_training_extra()
    version = revisions.version("pretrain")
    if "TORCHELASTIC_RUN_ID" in os.environ:
        launch.end_with_parent()
    elif params.devices > 1 and "RANK" not in os.environ:
        launch.restart_under_torchrun(params, shards)
    from training.pretrain import pretrain

    if os.environ.get("RANK", "0") != "0":
        pretrain(shards, params.pretraining, out, scratch=out, live_history=out)  # it writes nothing
        return
    with claim(out) as output:
        output.reserve(finished_runs.FILES)
        upgrade_results.adopt_kept(output, "checkpoint", "pretrain")
        scratch = output.kept("checkpoint", version)
        # A finished run keeps its own history until the new one replaces all of it.
        live = (scratch if (out / "run.json").exists() else out) / "history.csv"
        pretrain(shards, params.pretraining, output.staging, scratch=scratch, live_history=live)
        check()
        output.publish()
        output.forget("checkpoint")


@out_of_memory("Lower evaluate.label_fraction, or free the device of other work.")
def evaluate(params: Params, shards: Path, run: Path, out: Path, check: Check = lambda: None) -> None:
    launch.need_training_extra()
    from training.evaluate import evaluate

    with claim(out) as output:
        output.reserve([*RESULT_FILES, "objects.csv", "similarity.csv", "confusion.png"])
        evaluate(shards, run, params.evaluate, output.staging, validate=params.validation)
        check()
        output.publish()


@out_of_memory("Free the device of other work, or list a smaller data set in transfer.datasets.")
def transfer(
    params: Params,
    dataset: Path,
    run: Path,
    out: Path,
    check: Check = lambda: None,
    cache: Path | None = None,
) -> None:
    launch.need_training_extra()
    from training.transfer import transfer

    with claim(out) as output:
        output.reserve(RESULT_FILES)
        transfer(dataset, run, params.transfer, output.staging, cache=cache)
        check()
        output.publish()
