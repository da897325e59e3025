"""The stages as dvc.yaml runs them: at fixed paths, and on guard against inputs that change meanwhile.

DVC records a stage's inputs after its command ends. If one were edited during the run, the old result
would be cached under the new value. So each stage compares its inputs before it moves its result in.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from common.console import say
from common.errors import NoVideos, UserError
from common.files import signature
from common.parallel import cores
from objectplay import finished_runs, jobs, launch, preflight, provenance, revisions, stamps
from objectplay import params as parameters
from objectplay.cache_links import link_to_cache
from objectplay.declared import BUILD, COUNTS, LOCK, RUN, SHARDS, definition, fill_in, watched_values
from objectplay.outputs import Output, claim
from objectplay.params import Params


def run_stage(
    name: str, overrides: Sequence[str], run: Path, results: Path, dataset: str = "", rate: int = 0
) -> None:
    if name not in revisions.MODULES:
        raise UserError(f"There is no stage {name}. The stages are {', '.join(revisions.MODULES)}.")
    preflight.refuse_outdated_workspace()
    preflight.refuse_linked_outputs(run, results)
    if "DVC_STAGE" in os.environ and "TORCHELASTIC_RUN_ID" not in os.environ:
        launch.end_with_parent()
    params = parameters.load(overrides)
    if name == "scan":
        _scan(params)
        return
    # scan has written the stamps, unless the stage is run by itself or something has changed since.
    stamps.stamp_stage(name, params)
    if name == "transfer":
        stamps.stamp_dataset(params, dataset)
    if name in stamps.TRAINING_STAGES and run == RUN:  # a study's commands spell out all their settings
        stamps.stamp_profile(params)
        if name != "pretrain":
            provenance.refuse_other_run(params, run)
    before = _inputs(name, params, run, dataset)

    def check() -> None:
        after = _inputs(name, parameters.load(overrides), run, dataset)
        if changed := [key for key in before | after if before.get(key) != after.get(key)]:
            raise UserError(
                f"{', '.join(changed[:3])} changed while {name} ran, so its result is not recorded. Run "
                "`dvc repro` again. If you undo the edit first, the finished work is used."
            )

    if name == "pretrain":
        provenance.refuse_other_shards(params, params.pairs.fps)
        _pretrain(params, run, check)
    elif name == "evaluate":
        provenance.refuse_other_shards(params)
        jobs.evaluate(params, SHARDS, run, results, check)
        finished_runs.forget(run)
    elif name == "transfer":
        out = results / "transfer" / dataset
        jobs.transfer(params, params.datasets[dataset], run, out, check, stamps.dataset_cache())
    elif name == "shard":
        rebuilt = (SHARDS / f"{rate}fps/index.json").exists()
        with claim(SHARDS) as output:
            jobs.shard(params, BUILD, output, [rate], check)
            provenance.write_digest(rate, params.profile)
            if rebuilt:
                link_to_cache((SHARDS / f"{rate}fps").glob("*-??????.tar"))
    else:
        _build_stage(name, params, check)


def _scan(params: Params) -> None:
    preflight.refuse_unwatchable_params(params)
    jobs.reserve_shards(params, Output(SHARDS))
    stamps.stamp_training(params)
    stamps.stamp_profile(params)
    with claim(BUILD) as output:
        try:
            jobs.scan(params, output.staging, output, cores())
        except NoVideos as error:
            if not LOCK.exists():
                raise
            _go_on_without_videos(params, error)
            return
        output.publish()
    # Only with the videos at hand can new code or settings rebuild the shards.
    for stage in stamps.PIPELINE_STAGES:
        stamps.stamp_stage(stage, params)
    provenance.stamp_source(params)


def _go_on_without_videos(params: Params, missing: NoVideos) -> None:
    try:
        if not all((BUILD / name).exists() for name in ("manifest.json", "boxes.parquet", "crops.bin")):
            raise UserError(
                "To train without the videos, run `dvc pull` and then `dvc repro`. With only the shards "
                "pulled, run `dvc repro --downstream pretrain`."
            )
        provenance.go_on_without_videos(params)
    except UserError as error:
        raise NoVideos(f"{missing}\n{error} The shards are untouched.") from None


def _pretrain(params: Params, run: Path, check: jobs.Check) -> None:
    if "RANK" not in os.environ:
        with claim(run) as output:
            if finished_runs.restore(output, params.pretraining, SHARDS):
                say("These settings have been trained on these shards before. Using that run.")
                check()
                output.publish()
                return

    def check_and_keep() -> None:
        check()
        finished_runs.keep(run, {name: Output(run).staging / name for name in finished_runs.FILES})

    jobs.pretrain(params, SHARDS, run, check_and_keep)


def _build_stage(name: str, params: Params, check: jobs.Check) -> None:
    with claim(BUILD) as output:
        if name == "boxes":
            jobs.boxes(params, BUILD, output.staging)
        else:
            _refuse_unusable_gap(params)
            jobs.extract(params, BUILD, output.staging, output, cores())
        check()
        output.publish()
    if name == "boxes":
        (BUILD / COUNTS.name).replace(COUNTS)


def _refuse_unusable_gap(params: Params) -> None:
    """Now, rather than after hours of decoding."""
    import numpy as np

    from pipeline import tables
    from training.pairing import find_partners

    pairs = params.pretraining.plainest().pairs
    if pairs.gap == "any":
        return
    table, _ = tables.load(BUILD / "boxes.parquet")
    rows = table.filter((table["rate"].to_numpy() == pairs.fps) & (table["split"].to_numpy() == "train"))
    if len(rows):
        videos = np.unique(rows["video"].to_numpy(), return_inverse=True)[1]
        find_partners(videos, rows["step"].to_numpy(), pairs)


def _inputs(stage: str, params: Params, run: Path, dataset: str) -> dict[str, object]:
    """The present value of each parameter of a stage, and a signature of each file that it depends on."""
    found = watched_values(stage, params, dataset)
    for dependency in definition(stage)["deps"]:
        path = Path(fill_in(dependency.replace(str(RUN), str(run)), params, dataset))
        for file in sorted(path.glob("*/index.json")) if path.is_dir() else [path]:
            # Not the time of the last status change: DVC links and protects files that others are using.
            found[str(file)] = signature(file)[:3] if file.exists() else None
    return found
