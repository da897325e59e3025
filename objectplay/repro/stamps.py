"""The files in stamps/, which hold what DVC cannot watch itself, and the checks that compare results to them.

A stamp also records its stage's parameters as they were when the stage started. DVC reads params.yaml only
after a stage has ended, so by itself it would file the result under an edit that was made in between.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from objectplay import revisions
from objectplay.core.errors import Fatal, UserError
from objectplay.core.files import fingerprint, read_json, write_text
from objectplay.params import SOURCE_KEYS, Params, read_tree
from objectplay.stages import SHARDS, STAMPS, settings_of
from objectplay.training.data.index import rate_folders, read_index, shards_identity
from objectplay.training.run_record import RunRecord, run_identity, weights_digest

REBUILD = "build the shards again with `dvc repro` where the videos are."


def write(name: str, value: object) -> None:
    path, text = STAMPS / name, json.dumps(value, ensure_ascii=False) + "\n"
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        write_text(path, text)


def stamp_of(stage: str, params: Params, dataset: str = "") -> dict[str, Any]:
    """All that decides a stage's result, apart from the files that DVC watches."""
    code = {"version": revisions.version(stage)}
    if stage == "pretrain":
        return code | {"run": run_identity(params.pretraining, weights_digest(params.weights_folder))}
    if not dataset:
        return code | settings_of(stage, params)
    from objectplay.training.evaluation.datasets.content import content_digest

    if dataset not in params.datasets:
        raise UserError(f"params.yaml: transfer.datasets no longer lists {dataset}. Run the command again.")
    return code | settings_of(stage, params, dataset) | {"images": content_digest(params.datasets[dataset])}


def refresh(stage: str, params: Params, dataset: str = "") -> None:
    write(f"{stage}-{dataset}" if dataset else stage, stamp_of(stage, params, dataset))


def source_of(params: Params) -> dict[str, Any]:
    """What scan reads. Paths are as they were typed, so that they are the same on every machine."""
    typed = read_tree()["profiles"][params.profile]
    source = {"profile": params.profile, "crops.rates": params.crops.rates}
    source |= {key: typed.get(key) for key in ("videos", "boxes", *SOURCE_KEYS)} | {"task": params.data.task}
    with suppress(OSError, Fatal):  # they may be on the videos' disk, or in a bucket that is closed to us
        source["boxes' contents"] = [fingerprint(path) for path in params.data.box_files]
    return source


def refuse_other_shards(params: Params, rates: list[int]) -> None:
    """Refuse unless params.yaml built these rates' shards.

    DVC makes sure of that only when it runs every stage. stamps/source says what the last scan read, and
    which manifest it wrote; the shards say which manifest and settings they were built from.
    """
    scanned = read_json(STAMPS / "source") if (STAMPS / "source").exists() else {}
    wanted = source_of(params) | {"size": params.crops.size, "quality": params.crops.quality}
    wanted |= {"split": params.split.model_dump(), "exclude": params.data.exclude}
    for rate in rates:
        index = read_index(rate_folders(SHARDS).get(rate) or SHARDS / f"{rate}fps")
        if index.get("built_from") != scanned.get("manifest", ""):
            raise UserError(f"{SHARDS} is not of the videos and boxes that were scanned last, so {REBUILD}")
        for key, was in (scanned | index["settings"]).items():
            if wanted.get(key, was) != was and (key, was) != ("split", "given"):
                name = f"crops.{key}" if key in ("size", "quality") else key
                raise UserError(
                    f"{SHARDS} was built with {name} {was}, and now it is {wanted[key]}. "
                    f"Undo that change, or {REBUILD}"
                )


def refuse_other_run(params: Params, run: Path) -> None:
    """Refuse unless params.yaml trained this run, on the shards that are here."""
    record, folder = RunRecord.read(run / "run.json"), SHARDS / f"{params.pairs.fps}fps"
    shards = shards_identity(read_index(folder)) if folder.exists() else record.shards_digest
    if record.identity != run_identity(params.pretraining, weights_digest(params.weights_folder), shards):
        refresh("pretrain", params)  # as scan has not
        changed = [key for key, value in params.pretraining if getattr(record.settings, key) != value]
        raise UserError(
            f"{run} was trained with other {' and '.join(changed) or 'shards or pretrained weights'} than "
            "the workspace has now, so it is not scored. Run `dvc repro` again."
        )
