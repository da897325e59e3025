"""Each stage with its settings, scratch space and output. Commands and DVC stages both come through here.

Stages are imported when they are called, so that a command loads only the libraries that it needs.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from common.errors import out_of_memory
from objectplay import launch, stamps
from objectplay.outputs import Output, claim
from objectplay.params import Params

Check = Callable[[], None]  # runs just before a result is moved into place, and may refuse it


def scan(params: Params, into: Path, output: Output, workers: int) -> None:
    from pipeline.scan import scan

    data = params.data
    if data.videos.resolve() == Path("data/demo").resolve():
        from pipeline.demo import render

        render(data.videos, workers=workers)
    probes = output.kept(f"probes-{params.profile}", stamps.code("scan"))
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


def extract(params: Params, build: Path, into: Path, output: Output, workers: int) -> None:
    from pipeline.extract import extract

    parts = output.kept(f"crops-{params.profile}", stamps.code("extract"))
    manifest, table = build / "manifest.json", build / "boxes.parquet"
    extract(params.data.videos, manifest, table, params.crops, into, scratch=parts, workers=workers)


def shard(build: Path, output: Output) -> None:
    from pipeline.shard import shard

    shard(build / "boxes.parquet", build, output.staging)


def build(params: Params, out: Path, workers: int) -> None:
    """All four stages of the pipeline, with what passes between them in the scratch folder."""
    with claim(out) as output:
        between = output.kept("between", "stages")
        try:
            scan(params, between, output, workers)
            boxes(params, between, between)
            extract(params, between, between, output, workers)
            shard(between, output)
            output.publish()
        finally:
            shutil.rmtree(between)


@out_of_memory("Lower train.batch_size, or the profile's image_size.")
def pretrain(params: Params, shards: Path, out: Path, check: Check = lambda: None) -> None:
    launch.need_training_extra()
    code = stamps.code("pretrain")
    if params.devices > 1 and "RANK" not in os.environ:
        launch.restart_under_torchrun(params, shards)
    launch.end_with_torchrun()
    from training.pretrain import pretrain

    if os.environ.get("RANK", "0") != "0":
        pretrain(shards, params.pretraining, out, scratch=out, live_history=out)  # it writes nothing
        return
    with claim(out) as output:
        scratch = output.kept("checkpoint", code)
        # A finished run keeps its own history until the new one replaces all of it.
        live = (scratch if (out / "run.json").exists() else out) / "history.csv"
        pretrain(shards, params.pretraining, output.staging, scratch=scratch, live_history=live)
        check()
        output.publish()
        output.forget()


def evaluate(params: Params, shards: Path, run: Path, out: Path, check: Check = lambda: None) -> None:
    launch.need_training_extra()
    from training.evaluate import evaluate

    with claim(out) as output:
        evaluate(shards, run, params.evaluate, output.staging, validate=params.validation)
        check()
        output.publish()


def transfer(params: Params, dataset: Path, run: Path, out: Path, check: Check = lambda: None) -> None:
    launch.need_training_extra()
    from training.transfer import transfer

    with claim(out) as output:
        transfer(dataset, run, params.transfer, output.staging)
        check()
        output.publish()
