"""A study's dvc.yaml: the root pipeline's training stages, once for each run.

Each command spells out its settings, so that trying a gap in params.yaml outdates no run.
"""

import shlex
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from common.files import atomic
from common.settings import parse_yaml
from objectplay.declared import LOCK, RESULTS, RUN, STAMPS, definition
from objectplay.study_plan import STUDIES, StudyPlan, as_options, training_changes

Stages = dict[str, dict[str, Any]]


def run_folder(plan: StudyPlan, run: str) -> Path:
    return STUDIES / plan.name / "runs" / run


def stage_name(kind: str, run: str, dataset: str = "") -> str:
    return "-".join(filter(None, [kind, dataset, run]))


def stages_of(plan: StudyPlan, run: str, *, transfer: bool) -> Stages:
    settings, params = plan.runs[run], plan.params
    pretrain = training_changes(settings, params.profile)
    evaluate = {"evaluate": params.evaluate.model_dump(), "validate": settings.validation}
    head = {"transfer.head": params.transfer.head, "transfer.seed": params.transfer.seed}
    wanted: list[tuple[str, str, dict[str, Any]]] = [("pretrain", "", pretrain), ("evaluate", "", evaluate)]
    for name, path in params.transfer.datasets.items() if transfer else ():
        wanted.append(("transfer", name, head | {"transfer.datasets": {name: path}}))
    return {
        stage_name(kind, run, dataset): _stage(
            kind, run_folder(plan, run), settings.pairs.fps, dataset, changes
        )
        for kind, dataset, changes in wanted
    }


def begun(plan: StudyPlan) -> Stages:
    """The earlier stages that have a result, here or in a remote. Without them `dvc gc` would delete it."""
    lock = STUDIES / plan.name / LOCK
    recorded = parse_yaml(lock, lock)["stages"] if lock.exists() else {}
    return {
        n: stage for n, stage in plan.declared.items() if n in recorded or Path(stage["outs"][0]).exists()
    }


def _stage(kind: str, folder: Path, rate: int, dataset: str, overrides: dict[str, Any]) -> dict[str, Any]:
    def moved(entry: str | dict[str, Any]) -> str:
        path = Path(entry if isinstance(entry, str) else next(iter(entry)))
        for root, own in ((RUN, folder), (RESULTS, folder / "results")):
            if path.is_relative_to(root):
                path = own / path.relative_to(root)
        return path.as_posix().replace("${key}", dataset).replace("${pairs.fps}", str(rate))

    declared = definition(kind)
    command = ["objectplay", "stage", kind, "--run", str(folder), "--results", str(folder / "results")]
    command += ["--dataset", dataset] if dataset else []
    return {
        "wdir": "../..",
        "cmd": shlex.join(command + as_options(overrides)),
        "deps": [moved(entry) for entry in declared["deps"] if Path(entry) != STAMPS / "profile"],
        "outs": [moved(entry) for entry in declared["outs"] + declared.get("metrics", [])],
    }


def write(path: Path, planned: Stages) -> None:
    yaml = YAML()
    yaml.width = 10_000
    with atomic(path) as partial, partial.open("w") as file:
        file.write("# Written by `objectplay study`. Edit the study's own file, not this one.\n")
        yaml.dump({"stages": planned}, file)
