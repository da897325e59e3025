"""The files in stamps/, which put before DVC what it cannot watch itself.

A stamp also holds the settings that its stage ran with. DVC reads params.yaml only after a stage has
ended, so by itself it would file the result under an edit that was made in between.
"""

import json
from pathlib import Path

from objectplay import revisions
from objectplay.core.errors import UserError
from objectplay.core.files import digest, write_text
from objectplay.params import PROFILE_KEYS, Params
from objectplay.stages import BUILD, STAGES, STAMPED, STAMPS, Stage, values_of
from objectplay.training.recipes import recipe_values
from objectplay.training.run_record import weights_digest
from objectplay.workspace.outputs import Output


def write(name: str, value: object) -> None:
    path, text = STAMPS / name, json.dumps(value, ensure_ascii=False) + "\n"
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        write_text(path, text)


def stamp_stage(stage: Stage, params: Params) -> None:
    """A training stage has its settings in its command, so that studies can share its stamp."""
    settings = stage.settings(params) if stage.needs_videos else {}
    write(stage.name, {"version": revisions.version(stage.name), **settings})


def stamp_profile(params: Params) -> None:
    """What decides pretrain's result, and DVC cannot put into its command."""
    recipe = recipe_values(
        params.data.recipe, params.train.method, fine_tuning=params.model.weights != "none"
    )
    others = {"recipe_values": digest(recipe), "weights": weights_digest(params.weights_folder)}
    write(
        "profile",
        params.data.model_dump(include=set(PROFILE_KEYS)) | values_of(list(STAMPED), params) | others,
    )


def stamp_dataset(params: Params, name: str) -> None:
    from objectplay.training.evaluation.datasets.content import content_digest

    if name not in params.datasets:
        raise UserError(f"params.yaml: transfer.datasets no longer lists {name}. Run the command again.")
    write(f"dataset-{name}", content_digest(params.datasets[name], dataset_cache()))


def dataset_cache() -> Path:
    return Output(BUILD).cache("datasets", "1")


def stamp_building(params: Params) -> None:
    """The code and settings of the stages that make the shards. Call it only with the videos at hand."""
    for stage in STAGES.values():
        if stage.needs_videos and not stage.always_runs:
            stamp_stage(stage, params)


def stamp_training(params: Params) -> None:
    """The training stages' code, and the transfer data sets."""
    for stage in STAGES.values():
        if not stage.needs_videos:
            stamp_stage(stage, params)
    for name in params.datasets:
        stamp_dataset(params, name)
