"""Checks that a workspace's shards and run were made by what params.yaml says now.

DVC makes sure of that when it runs every stage. It does not when the videos are away, when it is told to
start from a later stage, or when params.yaml is edited at the wrong moment.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from objectplay.core.console import say
from objectplay.core.errors import Fatal, UserError
from objectplay.core.files import fingerprint, read_json, write_json
from objectplay.params import SOURCE_KEYS, Params, read_tree
from objectplay.repro import stamps
from objectplay.stages import DIGESTS, SHARDS, STAMPS
from objectplay.training.data.index import rate_folders, read_index, shards_digest
from objectplay.training.run_record import RunRecord, weights_digest


def stamp_source(params: Params) -> None:
    """Note which videos and boxes were scanned."""
    stamps.write("source", _source(params))


def _source(params: Params) -> dict[str, Any]:
    """Paths are as they were typed, so that they are the same on every machine."""
    typed = read_tree()["profiles"][params.profile]
    source = {"videos": typed["videos"], "boxes": typed["boxes"]}
    source |= {key: typed.get(key) for key in SOURCE_KEYS}
    with suppress(OSError, Fatal):  # they may be on the videos' disk, or in a bucket that is closed to us
        source["boxes' contents"] = [fingerprint(path) for path in params.data.inputs.box_files]
    return source


def write_digest(rate: int, profile: str) -> None:
    """All of a rate's shards that training depends on: not their data card, and no other rate."""
    index = read_index(SHARDS / f"{rate}fps")
    for name in (f"{rate}", f"{rate}.0"):  # DVC spells the path as pairs.fps was typed
        write_json(
            DIGESTS / name, {"profile": profile, "classes": index["classes"], "shards": shards_digest(index)}
        )


def refuse_other_shards(params: Params, rate: int | None = None) -> None:
    """Refuse unless params.yaml built the shards of this rate, or of all rates."""
    folders = rate_folders(SHARDS)
    rates = [rate] if rate else params.crops.rates
    built: list[dict[str, Any]] = [{} if rate in folders else {"crops.rates": list(folders)}]
    for built_rate in set(rates) & set(folders):
        settings = read_index(folders[built_rate])["settings"]
        built.append({f"crops.{key}": settings[key] for key in ("size", "quality")})
        built.append({"exclude": settings["exclude"]})
        built.append({} if settings["split"] == "given" else {"split": settings["split"]})
        if (digest := DIGESTS / str(built_rate)).exists():
            built.append({"profile": read_json(digest)["profile"]})
    if (STAMPS / "source").exists():
        built.append(read_json(STAMPS / "source"))
    wanted = {f"crops.{key}": value for key, value in params.crops.model_dump().items()} | _source(params)
    wanted |= {"profile": params.profile, "split": params.split.model_dump(), "exclude": params.data.exclude}
    changed = {key: was for part in built for key, was in part.items() if wanted.get(key, was) != was}
    if changed:
        key = "profile" if "profile" in changed else next(iter(changed))
        raise UserError(
            f"{SHARDS} was built with {key} {changed[key]}, and now it is {wanted[key]}. Undo that change, "
            "or build the shards again with `dvc repro` where the videos are."
        )


def go_on_without_videos(params: Params) -> None:
    """Accept the shards as they are, and say so, if params.yaml built them."""
    refuse_other_shards(params)
    say(f"The videos are not in {params.data.videos}. Going on with the shards that were built from them.")


def refuse_other_run(params: Params, run: Path) -> None:
    """Refuse unless params.yaml trained this run, on the shards that are here."""
    record = RunRecord.read(run / "run.json")
    used, wanted = (settings.model_dump(by_alias=True) for settings in (record.settings, params.pretraining))
    changed = [key for key in wanted if used[key] != wanted[key]]
    if not changed and record.start_digest != weights_digest(params.weights_folder):
        changed = ["weights to start from"]
    folder = SHARDS / f"{params.pairs.fps}fps"
    if not changed and folder.exists() and record.shards_digest != shards_digest(read_index(folder)):
        changed = ["shards"]
    if changed:
        raise UserError(
            f"{run} was trained with other {' and '.join(changed)} than the workspace has now, so it is not "
            "scored. Run `dvc repro` again."
        )
