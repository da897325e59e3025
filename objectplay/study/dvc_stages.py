"""A study's dvc.yaml: the root pipeline's training stages, once for each run.

Each command spells out its settings, so that trying a gap in params.yaml outdates no run.
"""

import json
import shlex
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from objectplay.core.files import digest
from objectplay.core.settings import edited_yaml, parse_yaml
from objectplay.params import Params
from objectplay.repro.stamps import stamp_of
from objectplay.stages import LOCK, PIPELINE, paths_of, settings_of
from objectplay.study.plan import StudyPlan

Stages = dict[str, dict[str, Any]]


def stage_name(kind: str, run: str, variant: str = "") -> str:
    """`variant` is a transfer stage's data set, or the name of an evaluation."""
    return "-".join(filter(None, [kind, variant, run]))


def stages_of(plan: StudyPlan) -> dict[str, Stages]:
    """Each run's stages, by their names."""
    transfer_stamps = {name: stamp_of("transfer", plan.params, name) for name in plan.params.datasets}

    def declare(stage: str, params: Params, run: str, evaluation: str = "", dataset: str = "") -> Stages:
        folders = plan.run_folder(run), plan.results_folder(run, evaluation)
        stamp = digest(transfer_stamps[dataset] if dataset else stamp_of(stage, params))
        command = ["objectplay", "stage", stage, f"--run={folders[0]}", f"--results={folders[1]}"]
        command += [f"--stamp={stamp}", *([f"--dataset={dataset}"] if dataset else [])]
        for key, value in (settings_of(stage, params, dataset) | {"devices": 1}).items():
            # With spaces, ruamel.yaml 0.18 garbles the command in dvc.lock, and the run never counts as done.
            command += ["-S", f"{key}={json.dumps(value, separators=(',', ':'))}"]
        declared: dict[str, Any] = {"wdir": "../..", "cmd": shlex.join(command)}
        for fields in (["deps"], ["outs", "metrics"]):
            declared[fields[0]] = list(map(str, paths_of(stage, fields, params, dataset, *folders)))
        return {stage_name(stage, run, evaluation or dataset): declared}

    stages = {run: declare("pretrain", params, run) for run, params in plan.runs.items()}
    for run, evaluation in plan.evaluations_of(None):
        scored = plan.runs[run].model_copy(update={"evaluate": plan.evaluations[evaluation]})
        stages[run] |= declare("evaluate", scored, run, evaluation)
    for run, dataset in product(plan.runs, plan.params.datasets):
        stages[run] |= declare("transfer", plan.runs[run], run, dataset=dataset)
    return stages


def wanted_stages(plan: StudyPlan, tables: Sequence[str] | None) -> dict[str, list[str]]:
    """The names of the stages that these tables need, by run."""
    wanted = {run: [stage_name("pretrain", run)] for run in plan.runs_of(tables)}
    for run, evaluation in plan.evaluations_of(tables):
        wanted[run].append(stage_name("evaluate", run, evaluation))
    for run, dataset in product(plan.runs_of(tables, transfer=True), plan.params.datasets):
        wanted[run].append(stage_name("transfer", run, dataset))
    return wanted


def write(plan: StudyPlan, planned: Stages, wanted: set[str]) -> set[str]:
    """Edit the study's dvc.yaml, and return those of the planned stages that it now has.

    A stage with a result stays, or `dvc gc` would delete that. Of the others, ours stay only if they are
    wanted, so that `dvc status` is quiet about the rest.
    """
    path, lock = plan.folder / PIPELINE, plan.folder / LOCK
    recorded = parse_yaml(lock, lock)["stages"] if lock.exists() else {}
    with edited_yaml(path, "# `objectplay study` writes its stages here.\nstages: {}") as tree:
        (stages := tree.setdefault("stages", {})).fa.set_block_style()
        for name in plan.declared.keys() - recorded.keys():
            if not Path(stages[name]["outs"][0]).exists():
                del stages[name]
        stages.update({name: planned[name] for name in planned if name in wanted or name in stages})
    return planned.keys() & stages.keys()
