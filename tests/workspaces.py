"""A small DVC workspace, and ways to drive it."""

import os
import re
import shutil
from itertools import product
from pathlib import Path

from ruamel.yaml import YAML

from objectplay.params import apply
from tests.support import overrides, read_json, shell


def make_workspace(source, folder):
    shell("objectplay", "init", folder, *overrides())
    pipeline = folder / "dvc.yaml"  # the report takes seconds, so only its own test has that stage
    pipeline.write_text(re.sub(r"(?s)  report:\n.*?\n\n", "", pipeline.read_text()))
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


def settings_of_run(folder):
    return read_json(folder / "runs/pretrain/run.json")["settings"]


def write_colours(folder, colours=("red", "blue"), count=4):
    """A transfer data set."""
    from PIL import Image

    for split, colour, number in product(("train", "test"), colours, range(count)):
        (folder / split / colour).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), colour).save(folder / split / colour / f"{number}.bmp")


def commit(folder):
    shell("git", "add", "-A", cwd=folder)
    shell("git", "commit", "-m", "Results", cwd=folder)


def copy_workspace(folder, target):
    """The weights, which are read-only, are linked."""

    def copy(file, to):
        (os.link if Path(file).stat().st_size > 1 << 20 else shutil.copy2)(file, to)

    return shutil.copytree(folder, target, copy_function=copy)
