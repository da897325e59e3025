"""Which package may import what, and which code each stage is rerun for."""

import ast

import pytest

from objectplay import stamps
from tests.support import ROOT

FORBIDDEN = {
    "common": {"objectplay", "pipeline", "training", "torch", "dvc", "av"},
    "pipeline": {"objectplay", "training", "torch", "torchvision", "webdataset", "dvc"},
    "training": {"objectplay", "pipeline", "dvc", "av", "ffmpeg", "imageio_ffmpeg"},
}


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


@pytest.mark.parametrize("package", FORBIDDEN)
def test_import_rules(package):
    for path in (ROOT / package).glob("*.py"):
        assert not {name.split(".")[0] for name in imports(path.read_text())} & FORBIDDEN[package], path


@pytest.mark.parametrize("stage", stamps.MODULES)
def test_a_stamp_covers_all_the_code_that_its_stage_imports(stage):
    covered = stamps.sources(stamps.MODULES[stage])
    imported = {name for source in covered.values() for name in imports(source)}
    assert {name for name in imported if (ROOT / f"{name.replace('.', '/')}.py").exists()} <= set(covered)


def test_an_edit_reruns_only_the_stages_that_use_the_code():
    def rerun_by(module):
        return {stage for stage, root in stamps.MODULES.items() if module in stamps.sources(root)}

    assert rerun_by("training.probe") == rerun_by("training.scoring_settings") == {"evaluate", "transfer"}
    assert rerun_by("training.loss") == {"pretrain"}
    assert rerun_by("pipeline.decode") == {"extract"}
