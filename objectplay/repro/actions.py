"""What each stage does in a workspace. There is a function for each row of the stage table, of its name."""

import os
from dataclasses import dataclass
from pathlib import Path

from objectplay.core.console import say
from objectplay.core.errors import NoVideos, UserError
from objectplay.jobs import build, train
from objectplay.params import Params
from objectplay.repro import finished_runs, preflight, provenance, stamps
from objectplay.repro.cache_links import link_to_cache
from objectplay.repro.live import LiveCurves
from objectplay.stages import BOXES, BUILD, COUNTS, CROPS, CROPS_TABLE, LIVE, LOCK, MANIFEST, SHARDS
from objectplay.training.run_record import weights_digest
from objectplay.workspace.outputs import Output, lock_output
from objectplay.workspace.ownership import is_ours


@dataclass(frozen=True)
class Call:
    """What a stage's command was given."""

    params: Params
    run: Path
    results: Path
    dataset: str
    rate: int
    check: train.Check  # refuses if an input has changed since the start


def scan(call: Call) -> None:
    params = call.params
    preflight.refuse_unwatchable_params(params)
    build.reserve_shards(params, Output(SHARDS))
    preflight.refuse_unusable_model(params)
    stamps.stamp_training(params)
    stamps.stamp_profile(params)
    with lock_output(BUILD) as output:
        try:
            build.scan(params, output, build.pool_of(call.params)).save(output.staging / MANIFEST.name)
        except NoVideos as error:
            if not LOCK.exists():
                raise
            _go_on_without_videos(params, error)
            return
        output.publish()
    stamps.stamp_building(params)
    provenance.stamp_source(params)


def _go_on_without_videos(params: Params, missing: NoVideos) -> None:
    try:
        if not all(path.exists() for path in (MANIFEST, BOXES, CROPS, CROPS_TABLE)):
            raise UserError(
                "To train without the videos, run `dvc pull` and then `dvc repro`. With only the shards "
                "pulled, run `dvc repro --downstream pretrain`."
            )
        provenance.go_on_without_videos(params)
    except UserError as error:
        raise NoVideos(f"{missing}\n{error} The shards are untouched.") from None


def track(call: Call) -> None:
    with lock_output(BUILD) as output:
        build.track(call.params, BUILD, output.staging, output, build.pool_of(call.params))
        call.check()
        output.publish()


def boxes(call: Call) -> None:
    with lock_output(BUILD) as output:
        build.boxes(call.params, BUILD, output.staging)
        call.check()
        output.publish()
    (BUILD / COUNTS.name).replace(COUNTS)


def extract(call: Call) -> None:
    preflight.refuse_unusable_gap(call.params)
    with lock_output(BUILD) as output:
        build.extract(call.params, BUILD, output.staging, output, build.pool_of(call.params))
        call.check()
        if SHARDS.exists():  # after an earlier build, DVC may hold some of these crops already
            cache = build.crops_cache(call.params.profile, output)
            # One that is new has two names so far: in that folder, and among the staged files.
            for path in link_to_cache(path for path in cache.iterdir() if path.stat().st_nlink == 2):
                (staged := output.staging / CROPS.name / path.name).unlink()
                staged.hardlink_to(path)
        output.publish(path.relative_to(BUILD) for path in CROPS.glob("*") if is_ours(path))


def shard(call: Call) -> None:
    folder = SHARDS / f"{call.rate}fps"
    rebuilt = (folder / "index.json").exists()
    with lock_output(SHARDS) as output:
        build.shard(call.params, BUILD, output, [call.rate], call.check)
        provenance.write_digest(call.rate, call.params.profile)
        if rebuilt:
            link_to_cache(folder.glob("*-??????.tar"))


def pretrain(call: Call) -> None:
    provenance.refuse_other_shards(call.params, call.params.pairs.fps)
    curves = LiveCurves(call.run / LIVE.name)
    if "RANK" not in os.environ:
        with lock_output(call.run) as output:
            start = weights_digest(call.params.weights_folder)
            if finished_runs.restore(output, call.params.pretraining, start, SHARDS):
                say("These settings have been trained on these shards before. Using that run.")
                curves.end(output.staging / "history.csv")
                call.check()
                output.publish()
                return

    def check_and_keep() -> None:
        curves.end(Output(call.run).staging / "history.csv")
        call.check()
        finished_runs.keep(call.run, {name: Output(call.run).staging / name for name in finished_runs.FILES})

    train.pretrain(call.params, SHARDS, call.run, check_and_keep, curves.follow)


def evaluate(call: Call) -> None:
    provenance.refuse_other_shards(call.params)
    train.evaluate(call.params, SHARDS, call.run, call.results, call.check)
    finished_runs.forget(call.run)


def report(call: Call) -> None:
    train.report(call.run, call.results, call.check)


def transfer(call: Call) -> None:
    dataset, out = call.params.datasets[call.dataset], call.results / "transfer" / call.dataset
    train.transfer(call.params, dataset, call.run, out, call.check, stamps.dataset_cache())
