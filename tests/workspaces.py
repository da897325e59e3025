"""A small DVC workspace, and ways to drive it."""

import re
import shutil

from ruamel.yaml import YAML

from objectplay.params import apply
from tests.support import overrides, shell


def make_workspace(source, folder):
    shell("objectplay", "init", folder, *overrides())
    shutil.copytree(source / "videos", folder / "videos")
    shutil.copy(source / "boxes.csv", folder)
    with (folder / ".gitignore").open("a") as file:
        file.write("/videos\n")
    return folder


def edit(folder, changes):
    yaml = YAML()
    tree = yaml.load(folder / "params.yaml")
    apply(tree, changes, "the test")
    yaml.dump(tree, folder / "params.yaml")


def repro(folder, *arguments):
    """The stages that ran."""
    return re.findall(r"Running stage '(.*)'", shell("dvc", "repro", *arguments, cwd=folder))


def commit(folder):
    shell("git", "add", "-A", cwd=folder)
    shell("git", "commit", "-m", "Results", cwd=folder)
