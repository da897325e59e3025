"""The files in stamps/, which put before DVC what it cannot watch itself.

A stamp also holds the settings that its stage ran with. DVC reads params.yaml only after a stage has
ended, so by itself it would file the result under an edit that was made in between.
"""

import json
from pathlib import Path

from common.errors import UserError
from common.files import write_text
from objectplay import revisions
from objectplay.declared import BUILD, STAMPS, watched_values
from objectplay.outputs import Output
from objectplay.params import PROFILE_KEYS, Params

PIPELINE_STAGES, TRAINING_STAGES = ("boxes", "extract", "shard"), ("pretrain", "evaluate", "transfer")


def write(name: str, value: object) -> None:
    path, text = STAMPS / name, json.dumps(value, ensure_ascii=False) + "\n"
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        write_text(path, text)


def stamp_stage(stage: str, params: Params) -> None:
    """A training stage has its settings in its command, so that studies can share its stamp."""
    settings = watched_values(stage, params) if stage in PIPELINE_STAGES else {}
    write(stage, {"version": revisions.version(stage), **settings})


def stamp_profile(params: Params) -> None:
    """The settings of pretrain that DVC cannot put into a command."""
    write("profile", params.data.model_dump(include=set(PROFILE_KEYS)))


def stamp_dataset(params: Params, name: str) -> None:
    from training.dataset_digest import content_digest

    if name not in params.datasets:
        raise UserError(f"params.yaml: transfer.datasets no longer lists {name}. Run the command again.")
    write(f"dataset-{name}", content_digest(params.datasets[name], dataset_cache()))


def dataset_cache() -> Path:
    return Output(BUILD).kept("datasets", "1")


def stamp_training(params: Params) -> None:
    """The training stages' code, and the transfer data sets."""
    for stage in TRAINING_STAGES:
        stamp_stage(stage, params)
    for name in params.datasets:
        stamp_dataset(params, name)
