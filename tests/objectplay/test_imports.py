"""Dependencies point one way, and the front door is light."""

import ast
import sys
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT, shell

PACKAGE = ROOT / "objectplay"
# From the bottom up. A package may import those on earlier lines, but none on its own line.
LAYERS = [
    "core",
    "recognition",
    "pipeline.settings pipeline.video pipeline.track training.settings training.hardware training.knn",
    "pipeline.manifest pipeline.media pipeline.sampling training.run_record training.data training.methods",
    "pipeline.sources pipeline.demo pipeline.preview training.backbones training.used_settings "
    "training.leaks",
    "pipeline.tracking",
    "pipeline.stages training.engine training.evaluation",
    "params report",
    "stages",
    "revisions upgrade.outputs",
    "workspace cluster",
    "jobs",
    "repro",
    "study upgrade",
    "cli",
    "__main__",
]
LEVELS = {package: level for level, line in enumerate(LAYERS) for package in line.split()}
TORCH = {"torch", "torchvision", "timm", "transformers", "webdataset"}
VIDEO = {"av", "ffmpeg", "imageio_ffmpeg"}
# What a part, and everything within it, must not import besides.
FORBIDDEN = {
    "core": TORCH | VIDEO | {"dvc"},
    "pipeline": TORCH | {"dvc", "objectplay.training"},
    "pipeline.sampling": VIDEO | {"cv2", "pyarrow"},
    "training": VIDEO | {"dvc", "dvclive", "objectplay.pipeline"},
    "recognition": TORCH | VIDEO | {"dvc", "cv2", "pyarrow", "pydantic"},
    "report": TORCH | VIDEO | {"dvc"},
    "": {"pipeline", "training", "common", "tests", "benchmarks"},  # not there once installed
}


def within(name, parent):
    return not parent or f"{name}.".startswith(f"{parent}.")


def package_of(module):
    return next((package for package in LEVELS if within(module, package)), None)


def sources():
    """Each module's text, by its name below objectplay."""
    found = {}
    for folder, prefix in (
        (PACKAGE, ()),
        (ROOT / "pipeline", ("pipeline",)),
        (ROOT / "training", ("training",)),
    ):
        for path in folder.rglob("*.py"):
            parts = (*prefix, *path.relative_to(folder).with_suffix("").parts)
            found[".".join(part for part in parts if part != "__init__")] = path.read_text()
    return found


SOURCES = sources()


def imports(source):
    """What is imported anywhere in the text. A relative import is given as `.`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (["."] if node.level else (f"{node.module}.{alias.name}" for alias in node.names))


def is_wrong(module, name):
    if module == "pipeline.tracking.model" and name.split(".")[0] in ("torch", "transformers"):
        return False
    if name == "." or any(within(module, p) and within(name, n) for p in FORBIDDEN for n in FORBIDDEN[p]):
        return True
    if not (module and within(name, "objectplay")):
        return False
    own, other = package_of(module), package_of(name.removeprefix("objectplay."))
    return not (own and other and (own == other or LEVELS[other] < LEVELS[own]))


def wrong_imports(module, source):
    return [name for name in imports(source) if is_wrong(module, name)]


def test_every_module_is_in_a_layer_and_imports_only_downwards():
    assert {module for module in SOURCES if not package_of(module)} == {"", "pipeline", "training"}
    assert {module: wrong for module in SOURCES if (wrong := wrong_imports(module, SOURCES[module]))} == {}


def test_no_modules_import_each_other():
    def module_of(name):
        name = name.removeprefix("objectplay.")
        return name if name in SOURCES else name.rpartition(".")[0]

    graph = {m: {module_of(n) for n in imports(SOURCES[m]) if within(n, "objectplay")} for m in SOURCES}
    assert set(TopologicalSorter(graph).static_order()) == set(SOURCES)


@pytest.mark.parametrize("module", sorted({module.rpartition(".")[0] for module in SOURCES} - {""}))
def test_a_wrong_import_planted_in_any_subpackage_is_found(module):
    planted = ["from objectplay import cli", "import pipeline", "from .. import anything"]
    if within(module, "pipeline"):
        planted += ["import torch.nn", "from objectplay.training.settings import Pairs"]
    if within(module, "training"):
        planted += ["import av", "from objectplay.pipeline import settings"]
    for statement in planted:
        assert wrong_imports(f"{module}.new", f"def late():\n    {statement}\n"), statement


@pytest.mark.parametrize("code", ["import objectplay", "from objectplay.cli import app; app(['--help'])"])
def test_the_front_door_loads_no_heavy_library(code):
    blocked = [*TORCH, *VIDEO, "dvc", "numpy", "cv2", "pyarrow", "pydantic"]
    output = shell(sys.executable, "-c", f"import sys; sys.modules.update(dict.fromkeys({blocked})); {code}")
    assert ("pretrain" in output) == ("--help" in code)
