"""The version of each stage's code, so that an upgrade or an edit reruns just the stages that it changes."""

import ast
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from objectplay.core.files import digest, fingerprint
from objectplay.stages import STAGES

ROOT = Path(__file__).resolve().parent.parent
_OWN_FINGERPRINT = fingerprint(Path(__file__))
# Messages, and a picture that is not worth training again for.
WITHOUT_EFFECT = {
    "objectplay.core.console",
    "objectplay.core.errors",
    "objectplay.training.engine.pair_picture",
}


@cache
def version(stage: str, code: tuple[str, ...] = ()) -> str:
    """The stage's revision. In a checkout, where people edit the code, a digest of that code follows it.

    `code` narrows that to a part of the stage whose results are kept by themselves.
    """
    if not (ROOT / "pyproject.toml").exists():
        return str(STAGES[stage].revision)
    return f"{STAGES[stage].revision}-{digest(sources(code or STAGES[stage].code))[:16]}"


def sources(code: Iterable[str]) -> dict[str, str]:
    """A digest of each of these modules, and of every module of ours that they import, however indirectly."""
    found: dict[str, str] = {}
    waiting = [f"objectplay.{name}" for name in code]
    waiting += [
        f"{name}.{path.stem}" for name in waiting for path in ROOT.joinpath(*name.split(".")).glob("[!_]*.py")
    ]
    while waiting:
        name = waiting.pop()
        if name not in found and name not in WITHOUT_EFFECT and (parsed := _parse(name)):
            found[name], imported = parsed
            waiting += imported
    return found


@cache
def _parse(module: str) -> tuple[str, list[str]] | None:
    """A digest of one of our modules without comments, docstrings or layout, and what it imports."""
    path = ROOT.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not (module.startswith("objectplay.") and path.is_file()):
        return None
    # Kept beside Python's own bytecode, as every stage would spend tenths of a second on it.
    kept = path.parent / f"__pycache__/{path.stem}.json"
    key = [fingerprint(path), _OWN_FINGERPRINT]
    with suppress(OSError, ValueError):
        known_key, code, imported = json.loads(kept.read_bytes())
        if known_key == key:
            return code, imported
    parsed = _read(module, path)
    with suppress(OSError):
        kept.write_text(json.dumps([key, *parsed]))
    return parsed


def _read(module: str, path: Path) -> tuple[str, list[str]]:
    tree, imported = ast.parse(path.read_bytes(), path), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = ".".join(filter(None, [*module.split(".")[: -node.level], node.module]))
            imported += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return digest(_plain(tree)), imported


def _plain(node: object) -> object:
    """A syntax tree as JSON values. Unlike `ast.dump` and `ast.unparse`, the same in every Python."""
    if isinstance(node, ast.JoinedStr):  # some versions end a format with an empty string
        return [_plain(part) for part in node.values if getattr(part, "value", None) != ""]
    if isinstance(node, ast.AST):
        fields = {name: _plain(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, fields]
    return list(map(_plain, node)) if isinstance(node, list) else repr(node)
