"""Workspaces: git and DVC repositories that hold dvc.yaml and params.yaml."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.settings import edited_yaml
from objectplay.params import FILE, TEMPLATE, apply, defaults, packaged, resolve

# In the source tree each of these is a link to the checkout's own file, so there is one copy.
# They have other names there, or git and DVC would act on them.
FILES = {
    "dvcyaml": "dvc.yaml",
    "params.yaml": "params.yaml",
    "gitignore": ".gitignore",
    "dvcignore": ".dvcignore",
    "dvcconfig": ".dvc/config",
    "dvcgitignore": ".dvc/.gitignore",
}


def make_watchable(tree: dict[str, Any], rates: list[int]) -> None:
    """Spell out what DVC watches in params.yaml, as DVC knows no defaults and takes values as typed."""
    for key, default in defaults().items():
        block = tree.setdefault(key, default)
        if key != "profiles" and isinstance(block, dict) and isinstance(default, dict):
            block.update({name: value for name, value in default.items() if name not in block})
    if tree["profile"] not in tree["profiles"]:
        tree["profiles"][tree["profile"]] = defaults()["profiles"][tree["profile"]]
    for key in ("image_size", "epochs"):  # only the task objects may leave them out
        tree["profiles"][tree["profile"]].setdefault(key, "recipe")
    if not name_folders(tree["crops"]["rates"], rates):
        tree["crops"]["rates"] = rates


def name_folders(typed: object, rates: list[int]) -> bool:
    """Whether DVC can make a stage and a folder of each of crops.rates, as it is typed."""
    return isinstance(typed, list) and sorted(map(str, typed)) == sorted(map(str, rates))


def init(folder: Path, changes: dict[str, Any]) -> None:
    """Make a workspace, with these dotted keys written into its params.yaml."""
    rates = resolve(packaged(FILE.name), changes, "-S").crops.rates
    if taken := [name for name in FILES.values() if (folder / name).exists()]:
        raise UserError(f"{folder} already has {', '.join(taken)}. Choose a new folder.")
    if not shutil.which("git"):
        raise UserError("A workspace needs git. Install it.")
    for part in (".dvc", "data"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "data/.gitkeep").touch()
    for source, target in FILES.items():
        shutil.copyfile(TEMPLATE / source, folder / target)
    with edited_yaml(folder / FILE) as tree:
        apply(tree, changes, "-S")
        make_watchable(tree, rates)
    paths = [*FILES.values(), "data/.gitkeep"]
    for command in (
        ["init", "-q"],
        ["add", "--", *paths],
        ["commit", "-qm", "Start a workspace", "--", *paths],
    ):
        done = subprocess.run(["git", *command], cwd=folder, capture_output=True, text=True)
        if done.returncode and command[0] != "commit":
            raise UserError(f"git {command[0]} failed in {folder}: {done.stderr}")
    say(f"Made a workspace in {folder}. Run `dvc repro` there.")
    if done.returncode:
        say("Its files are not committed yet, and `dvc exp run` needs a commit. Is git's user.name set?")


def dvc(
    *arguments: str, environment: dict[str, str] | None = None, **options: Any
) -> "subprocess.Popen[str]":
    """Start this environment's DVC, with this environment's commands first on its PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    variables = os.environ | {"PATH": path} | (environment or {})
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "dvc", *arguments], env=variables, text=True, **options
    )
