"""Running one stage for DVC, on guard against inputs that change meanwhile.

DVC records a stage's inputs after its command ends. If one were edited during the run, the old result
would be cached under the new value. So each stage compares its inputs before it moves its result in.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from objectplay.core.errors import UserError
from objectplay.core.locations import signature
from objectplay.jobs import launch
from objectplay.params import load
from objectplay.repro import actions, preflight, provenance, stamps
from objectplay.repro.actions import Call
from objectplay.stages import RESULTS, RUN, STAGES, Stage, locate, values_of


def run_stage(
    name: str, overrides: Sequence[str], run: Path | None, results: Path | None, dataset: str, rate: int
) -> None:
    """`run` and `results` are given for a study's stage, whose command spells out all its settings."""
    if name not in STAGES:
        raise UserError(f"There is no stage {name}. The stages are {', '.join(STAGES)}.")
    stage, run, results = STAGES[name], run or RUN, results or RESULTS
    preflight.refuse_outdated_workspace()
    preflight.refuse_linked_outputs(run, results)
    if "DVC_STAGE" in os.environ and "TORCHELASTIC_RUN_ID" not in os.environ:
        launch.end_with_parent()
    params = load(overrides)
    # scan has written the stamps, unless the stage is run by itself or something has changed since.
    if not stage.always_runs:
        stamps.stamp_stage(stage, params)
    if dataset:
        stamps.stamp_dataset(params, dataset)
    if not stage.needs_videos and run == RUN:
        stamps.stamp_profile(params)
        if RUN / "run.json" in stage.reads:
            provenance.refuse_other_run(params, run)

    def check() -> None:
        after = _inputs(stage, replace(call, params=load(overrides)))
        if changed := [key for key in before | after if before.get(key) != after.get(key)]:
            raise UserError(
                f"{', '.join(changed[:3])} changed while {name} ran, so its result is not recorded. Run "
                "`dvc repro` again. If you undo the edit first, the finished work is used."
            )

    call = Call(params, run, results, dataset, rate, check)
    before = _inputs(stage, call)
    getattr(actions, name)(call)


def _inputs(stage: Stage, call: Call) -> dict[str, object]:
    """The present value of each parameter of a stage, and a signature of each file that it depends on."""
    found = values_of(stage.keys(call.params, call.dataset), call.params)
    for dependency in stage.dependencies:
        path = locate(dependency, call.params, call.dataset, call.run, call.results)
        for file in sorted(path.glob("*/index.json")) if path.is_dir() else [path]:
            # Not the time of the last status change: DVC links and protects files that others are using.
            found[str(file)] = signature(file)[:3] if file.exists() else None
    return found
