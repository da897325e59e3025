"""The upgrade command: bringing a workspace of objectplay 0.1 up to date, in place."""

import hashlib
from collections.abc import Callable
from io import StringIO
from pathlib import Path
from typing import Any

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import write_text
from objectplay.core.settings import parse_yaml
from objectplay.jobs.build import NO_TRACKS
from objectplay.params import FILE, Params, load
from objectplay.repro import preflight, provenance, stamps
from objectplay.stages import DIGESTS, LOCK, PIPELINE, SHARDS, STAGES, TRACKS
from objectplay.training.recipes import recipe_values
from objectplay.upgrade.crops import convert_crops
from objectplay.upgrade.declarations import upgrade_stages
from objectplay.upgrade.runs import adopt_runs
from objectplay.workspace.dvc_yaml import round_trip_yaml
from objectplay.workspace.init import make_watchable
from objectplay.workspace.ownership import is_ours

# The lines of other files that change, each as it was and as it is.
LINES = {
    ".dvc/config": ("reflink,hardlink,copy", "hardlink,copy"),
    ".gitignore": (
        "/results/**/*.png\n/studies",
        "/results/**/*.png\n/results/**/provenance.json\n/results/report/\n/results/report.html\n/studies",
    ),
    ".dvcignore": (
        "# Files of your own among the shards are not tracked, pushed or deleted.",
        "# Your own files among the shards are not tracked or pushed. Keep them out of each rate's folder.",
    ),
}


def upgrade() -> None:
    """Each step can be repeated, so an upgrade that was stopped is finished by running it again."""
    if not (PIPELINE.exists() and FILE.exists() and Path(".dvc").is_dir()):
        raise UserError(
            "Run `objectplay upgrade` at the root of a workspace, beside dvc.yaml and params.yaml."
        )
    if all(map(preflight.is_outdated, (PIPELINE, LOCK))) and not any(SHARDS.glob("*fps/index.json")):
        raise UserError(
            f"{LOCK} records results that are not here, and they could not be kept. Run `dvc pull` or "
            f"`dvc checkout` first. To build everything anew instead, delete {LOCK}."
        )
    params = load()
    changed = _edit(FILE, lambda tree: _upgrade_params(tree, params))
    for name, (old, new) in LINES.items():
        if Path(name).exists() and old in (text := Path(name).read_text("utf-8")):
            write_text(Path(name), text.replace(old, new))
            changed.append(name)
    if preflight.is_outdated(PIPELINE):
        changed += _edit(PIPELINE, upgrade_stages)
    if preflight.is_outdated(LOCK):
        say(f"Finished runs that will not be trained again: {adopt_runs()}.")
        stamps.stamp_profile(params)
        stamps.stamp_stage(STAGES["track"], params)  # which scan does only where the videos are
        recorded = parse_yaml(LOCK, LOCK)["stages"]
        trained = recorded.get("pretrain", {}).get("params", {}).get(str(FILE), {})
        convert_crops(recorded.get("extract", {}), params.profile)
        _write_digests(trained.get("profile", params.profile))
        changed += _edit(LOCK, _upgrade_lock)
    if changed:
        say(f"Upgraded {', '.join(changed)}. Run `dvc repro`, and commit.")
    else:
        say("This workspace is up to date.")


def _edit(path: Path, change: Callable[[Any], None]) -> list[str]:
    """Change a YAML file's values and keep its comments. Returns its name if any value changed."""
    yaml = round_trip_yaml()
    tree, text = yaml.load(path), StringIO()
    change(tree)
    if tree == yaml.load(path):
        return []
    yaml.dump(tree, text)
    write_text(path, text.getvalue())
    return [str(path)]


def _upgrade_params(tree: dict[str, Any], params: Params) -> None:
    """In a file from before recipes, the values that were its defaults become `recipe`, and mean the same."""
    if (
        "augment" not in tree
        and params.data.recipe == "paper"
        and isinstance(train := tree.get("train"), dict)
    ):
        paper = recipe_values("paper", "simclr", fine_tuning=False)
        train.update({key: "recipe" for key, value in train.items() if paper.get(f"train.{key}") == value})
    make_watchable(tree, params.crops.rates)


def _upgrade_lock(lock: dict[str, Any]) -> None:
    """The boxes were made as if the track stage had found nothing to do, so they need not be made again."""
    lock["stages"].pop("shard", None)
    if "boxes" in lock["stages"]:
        content = NO_TRACKS.encode()
        entry = {
            "path": str(TRACKS),
            "hash": "md5",
            "md5": hashlib.md5(content).hexdigest(),
            "size": len(content),
        }
        lock["stages"]["boxes"]["deps"].append(entry)


def _write_digests(profile: str) -> None:
    """From the shards themselves, so that training can go on without the videos."""
    for index in SHARDS.glob("*fps/index.json"):
        rate = index.parent.name.removesuffix("fps")
        if rate.isdecimal() and is_ours(index) and not (DIGESTS / rate).exists():
            provenance.write_digest(int(rate), profile)
