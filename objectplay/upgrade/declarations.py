"""Editing the dvc.yaml of objectplay 0.1 entry by entry, so that a user's additions stay."""

from typing import Any

from ruamel.yaml.comments import CommentedMap

from objectplay.core.settings import parse_yaml
from objectplay.stages import BUILD, COUNTS, CROPS, DIGESTS, SHARDS, STAGES
from objectplay.workspace.dvc_yaml import FOOTER, declaration

# By stage and field: a path that it had, and the one that takes its place.
REPLACED = {
    ("extract", "outs"): (BUILD / "crops.bin", CROPS),
    ("shard", "deps"): (BUILD / "crops.bin", CROPS),
    ("shard", "outs"): (SHARDS, SHARDS / "${item}fps"),
    ("pretrain", "deps"): (SHARDS, DIGESTS / "${pairs.fps}"),
}


def upgrade_stages(pipeline: CommentedMap) -> None:
    stages = pipeline["stages"]
    boxes = stages.get("boxes", {})
    if list(map(_name, boxes.get("metrics", []))) == [str(COUNTS)]:
        boxes["outs"].append(boxes.pop("metrics")[0])
        pipeline.setdefault("metrics", []).append(str(COUNTS))
    for name, before in (("track", "scan"), ("report", "evaluate")):
        if name not in stages and before in stages:
            stages.insert(list(stages).index(before) + 1, name, declaration(STAGES[name]))
    plots = pipeline.setdefault("plots", [])
    plots += [plot for plot in parse_yaml(FOOTER, "")["plots"] if _name(plot) not in map(_name, plots)]
    for name in (name for name in STAGES if name in stages):
        stage, new = stages[name].get("do", stages[name]), declaration(STAGES[name])
        stage["cmd"] = _upgraded_command(stage["cmd"], name, new["cmd"])
        if (for_each := STAGES[name].for_each) and "foreach" not in stages[name]:
            stages[name] = CommentedMap(foreach=f"${{{for_each.key}}}", do=stage)
        for field in (field for field in ("deps", "params", "outs") if field in new):
            if field not in stage:
                stage.insert(len(stage) - 1, field, [])
            if (name, field) in REPLACED:
                _replace(stage[field], *map(str, REPLACED[name, field]))
            present = list(map(_name, stage[field]))
            # In front, as the comment before the next stage hangs on the last entry.
            for entry in reversed([entry for entry in new[field] if _name(entry) not in present]):
                stage[field].insert(0, entry)


def _upgraded_command(command: str | list[str], name: str, new: str) -> str | list[str]:
    """With today's options, and today's settings in a comment at its end."""
    lines = [command] if isinstance(command, str) else list(command)
    ours, mark, settings = new.partition(" #")
    lines = [line if ours in line else line.replace(f"objectplay stage {name}", ours) for line in lines]
    lines[-1] = lines[-1].rstrip() + mark + settings
    return lines[0] if isinstance(command, str) else lines


def _replace(entries: list[Any], old: str, new: str) -> None:
    for place, entry in enumerate(entries):
        if entry == old:
            entries[place] = new
        elif _name(entry) == old:
            entry.insert(0, new, entry.pop(old))


def _name(entry: str | dict[str, Any]) -> str:
    return entry if isinstance(entry, str) else next(iter(entry))
