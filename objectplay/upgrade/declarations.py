"""Editing an earlier release's dvc.yaml entry by entry, so that a user's additions stay."""

import re
from copy import deepcopy
from typing import Any

from ruamel.yaml.comments import CommentedMap

from objectplay.core.files import write_text
from objectplay.core.settings import edited_yaml
from objectplay.params import packaged
from objectplay.stages import PIPELINE, name_of

# By stage, the entries that it no longer has, or has with other options.
DROPPED = {
    "track": ["data/build/boxes.html", "data/build/tracks.json"],
    "boxes": ["data/counts.json"],
    "extract": ["data/build/crops.bin"],
    "shard": ["data/build/crops.bin", "data/shards", "profile"],
    "pretrain": ["data/shards", "stamps/profile"],
    "report": ["results/report.html", "results/report"],
    "transfer": ["stamps/dataset-${key}", "stamps/transfer"],
}


def upgrade_pipeline() -> None:
    old = PIPELINE.read_text("utf-8")
    with edited_yaml(PIPELINE) as tree:
        _upgrade_stages(tree)
    text = PIPELINE.read_text("utf-8")
    # ruamel.yaml hangs the comment before a stage on the last entry of the stage above.
    for comment, key in re.findall(r"(?m)^((?: *#.*\n)+)(  [\w-]+:)", old):
        if comment + key not in text:
            text = text.replace(comment, "", 1).replace(f"\n{key}", f"\n{comment}{key}", 1)
    write_text(PIPELINE, text)


def _upgrade_stages(pipeline: CommentedMap) -> None:
    stages, new = pipeline["stages"], deepcopy(packaged("dvcyaml"))
    if "track" not in stages:  # 0.1.0
        for name, before in (("track", "scan"), ("report", "evaluate")):
            stages.insert(list(stages).index(before) + 1, name, deepcopy(new["stages"][name]))
    for field in ("metrics", "plots"):
        _merge(pipeline, new, field, [])
    for name in (name for name in new["stages"] if name in stages):
        stage, wanted = (block.get("do", block) for block in (stages[name], new["stages"][name]))
        if "foreach" in new["stages"][name] and "foreach" not in stages[name]:
            stages[name] = CommentedMap(foreach=new["stages"][name]["foreach"], do=stage)
        ours = rf"objectplay stage {name}( --\w+ \S+)?( # \$.*)?"
        lines = [stage["cmd"]] if isinstance(stage["cmd"], str) else stage["cmd"]
        lines = [re.sub(ours, wanted["cmd"], line) for line in lines]
        stage["cmd"] = lines if lines[1:] else lines[0]
        for field in ("deps", "params", "outs", "metrics"):
            _merge(stage, wanted, field, DROPPED.get(name, []))


def _merge(block: Any, wanted: dict[str, Any], field: str, dropped: list[str]) -> None:
    entries = block.setdefault(field, [])
    old = [place for place, entry in enumerate(entries) if name_of(entry) in dropped]
    present = [name_of(entry) for entry in entries if name_of(entry) not in dropped]
    for place in reversed(old):
        del entries[place]
    # In front, as the comment before the next stage hangs on the last entry.
    for entry in reversed([entry for entry in wanted.get(field, []) if name_of(entry) not in present]):
        entries.insert(0, entry)
    if not entries:
        del block[field]
