"""A study's dvc.yaml: the root pipeline's training stages, once for each run.

Each command spells out its settings, so that trying a gap in params.yaml outdates no run.
"""

import json
import shlex
from collections.abc import Iterable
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


def stage_name(kind: str, run: str, dataset: str = "") -> str:
    return "-".join(filter(None, [kind, dataset, run]))


def stages_of(plan: StudyPlan, run: str, *, transfer: bool) -> Stages:
    """A run's stages, by their names. Those for each transfer data set come only with `transfer`."""
    params = plan.runs[run]
    return {
        stage_name(stage.name, run, dataset): _declaration(stage, params, run_folder(plan, run), dataset)
        for stage in STAGES.values()
        if not stage.needs_videos
        for dataset in ([""] if not stage.for_each else params.datasets if transfer else [])
    }


def begun(plan: StudyPlan) -> Stages:
    """The earlier stages that have a result, here or in a remote. Without them `dvc gc` would delete it."""
    lock = STUDIES / plan.name / LOCK
    recorded = parse_yaml(lock, lock)["stages"] if lock.exists() else {}
    return {
        n: stage for n, stage in plan.declared.items() if n in recorded or Path(stage["outs"][0]).exists()
    }


def _declaration(stage: Stage, params: Params, folder: Path, dataset: str) -> dict[str, Any]:
    def located(paths: Iterable[Path]) -> list[str]:
        return [str(locate(path, params, dataset, folder, folder / "results")) for path in paths]

    command = ["objectplay", "stage", stage.name, "--run", str(folder), "--results", str(folder / "results")]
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
