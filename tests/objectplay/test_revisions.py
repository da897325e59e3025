"""A stage's version changes when its results do, and otherwise stays."""

import json
import shutil
import sys

import numpy as np
import pytest

from objectplay import revisions
from tests.objectplay.fixed_outputs import RECORD, outputs
from tests.support import ROOT, read_json, shell

REMEDY = "Raise its number in objectplay/revisions.py, and run python -m tests.objectplay.fixed_outputs"


@pytest.fixture(scope="module")
def found(tmp_path_factory, one_thread):
    return outputs(tmp_path_factory.mktemp("fixed"))


@pytest.mark.parametrize("stage", revisions.REVISIONS)
def test_a_stages_output_is_that_of_its_revision(found, stage):
    """The tolerances allow for another processor, or another version of a library."""
    recorded = read_json(RECORD)[stage]
    assert recorded["revision"] == revisions.REVISIONS[stage], REMEDY
    now, then = found[stage], recorded["output"]
    if stage in ("evaluate", "transfer"):
        assert sum(a != b for a, b in zip(now["predictions"], then["predictions"], strict=True)) <= 2, REMEDY
        close = {
            k: pytest.approx(v, abs=2.1) if isinstance(v, float) else v for k, v in then["metrics"].items()
        }
        assert now["metrics"] == close, REMEDY
    elif stage == "pretrain":
        assert now[:4] == pytest.approx(then[:4], abs=0.003), REMEDY
        assert now[4:] == pytest.approx(then[4:], rel=0.02), REMEDY
    elif stage == "extract":
        pixels = np.array([list(bytes.fromhex(text)) for text in (now, then)])
        assert np.abs(pixels[0] - pixels[1]).reshape(8, -1).mean(axis=1).max() < 1, REMEDY  # in each crop
    else:
        assert now == then, REMEDY


def versions(code):
    script = (
        "import json, objectplay.revisions as r; print(json.dumps({s: r.version(s) for s in r.REVISIONS}))"
    )
    return json.loads(shell(sys.executable, "-c", script, cwd=code))


@pytest.mark.parametrize(
    ("file", "old", "new", "rerun"),
    [
        ("common/files.py", "import csv", "import csv  # a comment\n\n", ""),
        ("training/trainer.py", "A linear warm-up", "A warm-up", ""),
        ("common/console.py", "= 10", "= 20", ""),
        ("training/pair_picture.py", "10, 96", "8, 96", ""),
        ("training/loss.py", "^ 1", "^ 0", "pretrain"),
        ("training/probe.py", "max_iter=300", "max_iter=3", "evaluate transfer"),
        ("training/augment.py", "25 / 224", "0", "pretrain evaluate transfer"),
        ("pipeline/crop.py", "INTER_CUBIC", "INTER_LINEAR", "extract"),
    ],
)
def test_an_edit_in_a_checkout_reruns_the_stages_that_use_the_code(tmp_path, file, old, new, rerun):
    for name in ("common", "objectplay", "pipeline", "training"):
        shutil.copytree(ROOT / name, tmp_path / name)
    text = (tmp_path / file).read_text()
    assert old in text
    (tmp_path / file).write_text(text.replace(old, new, 1))
    assert versions(tmp_path) == {stage: str(number) for stage, number in revisions.REVISIONS.items()}
    (tmp_path / "pyproject.toml").touch()  # which an installed package lacks
    changed = [stage for stage, version in versions(tmp_path).items() if version != revisions.version(stage)]
    assert changed == rerun.split()
