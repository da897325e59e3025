"""The upgrade command: bringing a workspace of objectplay 0.1 up to date, in place."""

from collections.abc import Callable
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap

from common.console import say
from common.errors import UserError
from common.files import write_text
from objectplay import params as parameters
from objectplay import preflight, provenance, stamps, upgrade_results
from objectplay.declared import COUNTS, DIGESTS, LOCK, PIPELINE, SHARDS, definition
from objectplay.ownership import is_ours
from objectplay.workspace import keeping_comments, make_watchable

# The lines of other files that change, each as it was and as it is.
LINES = {
    ".dvc/config": ("reflink,hardlink,copy", "hardlink,copy"),
    ".gitignore": ("/results/**/*.png\n/studies", "/results/**/*.png\n/results/**/provenance.json\n/studies"),
    ".dvcignore": (
        "# Files of your own among the shards are not tracked, pushed or deleted.",
        "# Your own files among the shards are not tracked or pushed. Keep them out of each rate's folder.",
    ),
}


def upgrade() -> None:
    """Each step can be repeated, so an upgrade that was stopped is finished by running it again."""
    if not (PIPELINE.exists() and parameters.FILE.exists() and Path(".dvc").is_dir()):
        raise UserError(
            "Run `objectplay upgrade` at the root of a workspace, beside dvc.yaml and params.yaml."
        )
    if all(map(preflight.is_outdated, (PIPELINE, LOCK))) and not any(SHARDS.glob("*fps/index.json")):
        raise UserError(
            f"{LOCK} records results that are not here, and they could not be kept. Run `dvc pull` or "
            f"`dvc checkout` first. To build everything anew instead, delete {LOCK}."
        )
    params = parameters.load()
    changed = _edit(parameters.FILE, lambda tree: make_watchable(tree, params.crops.rates))
    for name, (old, new) in LINES.items():
        if Path(name).exists() and old in (text := Path(name).read_text("utf-8")):
            write_text(Path(name), text.replace(old, new))
            changed.append(name)
    if preflight.is_outdated(PIPELINE):
        changed += _edit(PIPELINE, _upgrade_stages)
    if preflight.is_outdated(LOCK):
        say(f"Finished runs that will not be trained again: {upgrade_results.adopt_runs()}.")
        stamps.stamp_profile(params)
        changed += _edit(LOCK, lambda lock: _upgrade_lock(lock, params.profile))
    if changed:
        say(f"Upgraded {', '.join(changed)}. Run `dvc repro`, and commit.")
    else:
        say("This workspace is up to date.")


def _edit(path: Path, change: Callable[[Any], None]) -> list[str]:
    """Change a YAML file's values and keep its comments. Returns its name if any value changed."""
    yaml = keeping_comments()
    tree, text = yaml.load(path), StringIO()
    change(tree)
    if tree == yaml.load(path):
        return []
    yaml.dump(tree, text)
    write_text(path, text.getvalue())
    return [str(path)]


def _upgrade_stages(pipeline: CommentedMap) -> None:
    """Edit entry by entry, so that what the user has added to our stages stays."""
    stages = pipeline["stages"]
    boxes = stages.get("boxes", {})
    if list(map(_name, boxes.get("metrics", []))) == [str(COUNTS)]:
        boxes["outs"].append(boxes.pop("metrics")[0])
        pipeline.setdefault("metrics", []).append(str(COUNTS))
    for name in ("shard", "pretrain", "evaluate", "transfer"):
        if name not in stages:
            continue
        stage, new = stages[name].get("do", stages[name]), definition(name)
        settings = "".join(new["cmd"].partition(" #")[1:])  # the comment that the command ends with
        if name == "shard":
            stage["cmd"] = _replaced(stage["cmd"], "objectplay stage shard", new["cmd"])
            for entry in stage["outs"]:
                if isinstance(entry, CommentedMap) and str(SHARDS) in entry:
                    entry.insert(0, next(iter(new["outs"][0])), entry.pop(str(SHARDS)))
            stages[name] = CommentedMap(foreach="${crops.rates}", do=stage)
        elif isinstance(stage["cmd"], list):
            stage["cmd"][-1] += settings
        else:
            stage["cmd"] = stage["cmd"].rstrip() + settings
        if name == "pretrain" and str(SHARDS) in stage["deps"]:
            stage["deps"][stage["deps"].index(str(SHARDS))] = new["deps"][0]
        for field in (field for field in ("deps", "params", "outs") if field in new):
            if field not in stage:
                stage.insert(len(stage) - 1, field, [])
            present = list(map(_name, stage[field]))
            # In front, as the comment before the next stage hangs on the last entry.
            for entry in reversed([entry for entry in new[field] if _name(entry) not in present]):
                stage[field].insert(0, entry)


def _replaced(command: str | list[str], old: str, new: str) -> str | list[str]:
    return command.replace(old, new) if isinstance(command, str) else [c.replace(old, new) for c in command]


def _name(entry: str | dict[str, Any]) -> str:
    return entry if isinstance(entry, str) else next(iter(entry))


def _upgrade_lock(lock: CommentedMap, profile: str) -> None:
    """The shards' digests are written from the shards, so that training can go on without the videos."""
    trained = lock["stages"].get("pretrain", {}).get("params", {}).get(str(parameters.FILE), {})
    for index in SHARDS.glob("*fps/index.json"):
        rate = index.parent.name.removesuffix("fps")
        if rate.isdecimal() and is_ours(index) and not (DIGESTS / rate).exists():
            provenance.write_digest(int(rate), trained.get("profile", profile))
    lock["stages"].pop("shard", None)
