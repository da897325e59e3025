"""The version of each stage's code, so that an upgrade or an edit reruns just the stages that it changes."""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from objectplay.core.cache import unless_unchanged
from objectplay.core.files import digest, fingerprint
from objectplay.core.locations import signature
from objectplay.core.parallel import Pool


class Stage(NamedTuple):
    revision: int  # raise it when the same input gives another output
    code: tuple[str, ...]  # modules, each with all that it imports, and packages, with all their files


STAGES = {
    "scan": Stage(6, ("pipeline.stages.scan", "pipeline.sources")),
    "track": Stage(3, ("pipeline.stages.track", "pipeline.tracking")),
    "boxes": Stage(4, ("pipeline.stages.boxes",)),
    "extract": Stage(4, ("pipeline.stages.extract",)),
    "shard": Stage(5, ("pipeline.stages.shard",)),
    "pretrain": Stage(2, ("training.engine.pretrain", "training.methods")),
    "evaluate": Stage(5, ("training.evaluation.evaluate", "training.evaluation.held_out")),
    "report": Stage(1, ("report",)),
    "transfer": Stage(4, ("training.evaluation.transfer",)),
}
TRACKER_CODE = ("pipeline.tracking.follow", "pipeline.tracking.model")  # without the review page
ROOT = Path(__file__).resolve().parent
# Plumbing, checks, and a picture that is not worth training again for.
WITHOUT_EFFECT = {
    *(f"core.{name}" for name in ("atomic", "cache", "console", "errors", "locations", "parallel")),
    *(f"core.{name}" for name in ("settings", "stores", "url")),
    *(f"training.{name}" for name in ("leaks", "data.verified", "engine.pair_picture")),
}


@cache
def version(stage: str, code: tuple[str, ...] = ()) -> str:
    """The stage's revision. In a checkout, where people edit the code, a digest of that code follows it.

    `code` narrows that to a part of the stage whose results are cached by themselves.
    """
    if not (ROOT.parent / "pyproject.toml").exists():
        return str(STAGES[stage].revision)
    return f"{STAGES[stage].revision}-{digest(sources(code or STAGES[stage].code))[:16]}"


def sources(code: Iterable[str]) -> dict[str, str]:
    """A digest of each of these files, and of every module of ours that they import, however indirectly."""
    found, waiting = dict[str, str](), set(code)
    for package in set(waiting):
        for path in ROOT.joinpath(*package.split(".")).glob("[!_.]*.*"):
            if path.suffix in (".html", ".js"):
                found[f"{package}/{path.name}"] = fingerprint(path)
            waiting.add(f"{package}.{path.stem}")
    while paths := {name: file for name in waiting - WITHOUT_EFFECT - set(found) if (file := _file_of(name))}:
        waiting.clear()
        calls = {name: (name, path) for name, path in paths.items()}
        signatures = {name: [signature(path), signature(__file__)] for name, path in paths.items()}
        for name, (own, imported) in unless_unchanged(str(ROOT), _parse, calls, signatures, Pool(1)).items():
            found[name] = own
            waiting.update(imported)
    return found


def _file_of(module: str) -> Path | None:
    path = ROOT.joinpath(*module.split("."))
    return next(filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py"))), None)


def _parse(module: str, path: Path) -> tuple[str, list[str]]:
    """A digest of a module without comments, docstrings, messages or layout, and what it imports."""
    tree, imported = ast.parse(path.read_bytes(), path), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = ".".join(filter(None, [*f"objectplay.{module}".split(".")[: -node.level], node.module]))
            imported += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("say", "progress", "UserError"):
            node.args, node.keywords = [], []
    return digest(_plain(tree)), [
        name.split(".", 1)[1] for name in imported if name.startswith("objectplay.")
    ]


def _plain(node: object) -> object:
    """A syntax tree as JSON values. Unlike `ast.dump` and `ast.unparse`, the same in every Python."""
    if isinstance(node, ast.JoinedStr):  # some versions end a format with an empty string
        return [_plain(part) for part in node.values if getattr(part, "value", None) != ""]
    if isinstance(node, ast.AST):
        fields = {name: _plain(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, fields]
    return list(map(_plain, node)) if isinstance(node, list) else repr(node)
