"""A study's dvc.yaml: the root pipeline's training stages, once for each run.

Each command spells out its settings, so that trying a gap in params.yaml outdates no run.
"""

import json
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from objectplay.core.files import atomic
from objectplay.core.settings import parse_yaml
from objectplay.params import Params
from objectplay.stages import LOCK, STAGES, STAMPS, Stage, locate
from objectplay.study.plan import STUDIES, StudyPlan
from objectplay.training.run_record import weight_files

Stages = dict[str, dict[str, Any]]


def run_folder(plan: StudyPlan, run: str) -> Path:
    return STUDIES / plan.name / "runs" / run


def results_folder(plan: StudyPlan, run: str, evaluation: str = "") -> Path:
    return run_folder(plan, run) / "-".join(filter(None, ["results", evaluation]))


def stage_name(kind: str, run: str, variant: str = "") -> str:
    """`variant` is a transfer stage's data set, or the name of an evaluation."""
    return "-".join(filter(None, [kind, variant, run]))


def stages_of(plan: StudyPlan, run: str, tables: Sequence[str] | None = None, *, transfer: bool) -> Stages:
    """A run's stages for some tables, by their names. Those for transfer come only with `transfer`."""
    params, folder, results = plan.runs[run], run_folder(plan, run), results_folder(plan, run)
    stages = {stage_name("pretrain", run): _declaration(STAGES["pretrain"], params, folder, results)}
    for name in plan.evaluations_of(run, tables):
        scored = params.model_copy(update={"evaluate": plan.evaluations[name]})
        declared = _declaration(STAGES["evaluate"], scored, folder, results_folder(plan, run, name))
        stages[stage_name("evaluate", run, name)] = declared
    for name in params.datasets if transfer else ():
        stages[stage_name("transfer", run, name)] = _declaration(
            STAGES["transfer"], params, folder, results, name
        )
    return stages


def begun(plan: StudyPlan) -> Stages:
    """The earlier stages that have a result, here or in a remote. Without them `dvc gc` would delete it."""
    lock = STUDIES / plan.name / LOCK
    recorded = parse_yaml(lock, lock)["stages"] if lock.exists() else {}
    return {
        n: stage for n, stage in plan.declared.items() if n in recorded or Path(stage["outs"][0]).exists()
    }


def _declaration(
    stage: Stage, params: Params, folder: Path, results: Path, dataset: str = ""
) -> dict[str, Any]:
    def located(paths: Iterable[Path]) -> list[str]:
        return [str(locate(path, params, dataset, folder, results)) for path in paths]

    command = ["objectplay", "stage", stage.name, "--run", str(folder), "--results", str(results)]
    command += [stage.for_each.option, dataset] if stage.for_each else []
    for key, value in (stage.settings(params, dataset) | {"devices": 1}).items():
        # With spaces, ruamel.yaml 0.18 garbles the command in dvc.lock, and the run never counts as done.
        command += ["-S", f"{key}={json.dumps(value, separators=(',', ':'))}"]
    reads = [path for path in stage.dependencies if path != STAMPS / "profile"]
    starts_from = params.weights_folder if "model" in stage.watches else None
    return {
        "wdir": "../..",
        "cmd": shlex.join(command),
        "deps": located(reads) + [str(path) for path in (weight_files(starts_from) if starts_from else [])],
        "outs": located(out.path for out in stage.writes),
    }


def write(path: Path, planned: Stages) -> None:
    yaml = YAML()
    yaml.width = 10_000
    with atomic(path) as partial, partial.open("w") as file:
        file.write("# Written by `objectplay study`. Edit the study's own file, not this one.\n")
        yaml.dump({"stages": planned}, file)
