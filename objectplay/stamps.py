"""Digests of each stage's code, so that an edit or an upgrade reruns just the stages that it touches."""

import re
from functools import cache
from pathlib import Path

from common.files import digest

ROOT = Path(__file__).parent.parent
MODULES = {
    "scan": "pipeline.scan",
    "boxes": "pipeline.boxes",
    "extract": "pipeline.extract",
    "shard": "pipeline.shard",
    "pretrain": "training.pretrain",
    "evaluate": "training.evaluate",
    "transfer": "training.transfer",
}
_IMPORT = re.compile(r"^\s*from ((?:common|pipeline|training)[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def sources(module: str) -> dict[str, str]:
    """The text of a module and of every module of ours that it imports, however indirectly."""
    found: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        path = ROOT / f"{name.replace('.', '/')}.py"
        if name not in found and path.is_file():
            found[name] = path.read_text(encoding="utf-8")
            for parent, names in _IMPORT.findall(found[name]):
                waiting += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return found


@cache
def code(stage: str) -> str:
    """The digest of the code that this process runs the stage with."""
    return digest(sources(MODULES[stage]))
