"""Which package may import what."""

import ast

import pytest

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


def wrong_imports(root, package):
    return [
        (path.name, name)
        for path in (root / package).rglob("*.py")
        for name in imports(path.read_text())
        if name.split(".")[0] in FORBIDDEN[package]
    ]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_import_rules(package):
    assert not wrong_imports(ROOT, package)


def test_a_wrong_import_in_a_subpackage_is_found(tmp_path):
    (tmp_path / "pipeline/a/b").mkdir(parents=True)
    (tmp_path / "pipeline/a/b/c.py").write_text("def late():\n    import torch.nn\n")
    assert wrong_imports(tmp_path, "pipeline") == [("c.py", "torch.nn")]
