"""A study's dvc.yaml: the root pipeline's training stages, once for each run.

Each command spells out its settings, so that trying a gap in params.yaml outdates no run.
"""

import json
import shlex
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from common.files import atomic
from objectplay import stages
from objectplay.study_plan import STUDIES, StudyPlan

Stages = dict[str, dict[str, Any]]


def run_folder(plan: StudyPlan, run: str) -> Path:
    return STUDIES / plan.name / "runs" / run


def stage_name(kind: str, run: str, dataset: str = "") -> str:
    return "-".join(filter(None, [kind, dataset, run]))


def stages_of(plan: StudyPlan, run: str, *, transfer: bool) -> Stages:
    settings, params = plan.runs[run], plan.params
    pretrain = {
        "profile": params.profile,
        f"profiles.{params.profile}.epochs": settings.epochs,
        f"profiles.{params.profile}.image_size": settings.image_size,
        "pairs": settings.pairs.model_dump(),
        "train": settings.train.model_dump(),
        "validate": settings.validation,
        "devices": 1,
    }
    evaluate = {"evaluate": params.evaluate.model_dump(), "validate": settings.validation}
    head = {"transfer.head": params.transfer.head, "transfer.seed": params.transfer.seed}
    wanted: list[tuple[str, str, dict[str, Any]]] = [("pretrain", "", pretrain), ("evaluate", "", evaluate)]
    wanted += [("transfer", dataset, head) for dataset in params.datasets if transfer]
    return {
        stage_name(kind, run, dataset): _stage(kind, run_folder(plan, run), dataset, overrides)
        for kind, dataset, overrides in wanted
    }


def _stage(kind: str, folder: Path, dataset: str, overrides: dict[str, Any]) -> dict[str, Any]:
    def moved(entry: str | dict[str, Any]) -> str:
        path = Path(entry if isinstance(entry, str) else next(iter(entry)))
        for root, own in ((stages.RUN, folder), (stages.RESULTS, folder / "results")):
            if path.is_relative_to(root):
                path = own / path.relative_to(root)
        return path.as_posix().replace("${key}", dataset)

    declared = stages.definition(kind)
    command = ["objectplay", "stage", kind, "--run", str(folder), "--results", str(folder / "results")]
    command += ["--dataset", dataset] if dataset else []
    for key, value in overrides.items():
        # With spaces, ruamel.yaml 0.18 garbles the command in dvc.lock, and the run never counts as done.
        command += ["-S", f"{key}={json.dumps(value, separators=(',', ':'))}"]
    return {
        "wdir": "../..",
        "cmd": shlex.join(command),
        "deps": [moved(entry) for entry in declared["deps"]],
        "outs": [moved(entry) for entry in declared["outs"] + declared.get("metrics", [])],
    }


def write(path: Path, planned: Stages) -> None:
    yaml = YAML()
    yaml.width = 10_000
    with atomic(path) as partial, partial.open("w") as file:
        file.write("# Written by `objectplay study`. Edit the study's own file, not this one.\n")
        yaml.dump({"stages": planned}, file)
