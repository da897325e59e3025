"""A stage's version changes when its results do, and otherwise stays."""

import json
import shutil
import sys

import numpy as np
import pytest

from objectplay import revisions
from objectplay.stages import STAGES
from tests.objectplay.fixed_outputs import RECORD, outputs
from tests.support import ROOT, read_json, shell

REMEDY = "Raise its number in objectplay/stages.py, and run python -m tests.objectplay.fixed_outputs"


@pytest.fixture(scope="module")
def found(tmp_path_factory, one_thread):
    return outputs(tmp_path_factory.mktemp("fixed"))


@pytest.mark.parametrize("stage", STAGES)
def test_a_stages_output_is_that_of_its_revision(found, stage):
    """The tolerances allow for another processor, or another version of a library."""
    recorded = read_json(RECORD)[stage]
    assert recorded["revision"] == STAGES[stage].revision, REMEDY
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
    script = "import json, objectplay.revisions as r; print(json.dumps({s: r.version(s) for s in r.STAGES}))"
    return json.loads(shell(sys.executable, "-c", script, cwd=code))


@pytest.mark.parametrize(
    ("file", "old", "new", "rerun"),
    [
        ("objectplay/core/files.py", "import csv", "import csv  # a comment\n\n", ""),
        ("objectplay/training/engine/optimiser.py", "A linear warm-up", "A warm-up", ""),
        ("objectplay/core/console.py", "= 10", "= 20", ""),
        ("objectplay/training/engine/pair_picture.py", "10, 96", "8, 96", ""),
        ("objectplay/training/methods/simclr.py", "^ 1", "^ 0", "pretrain"),
        ("objectplay/training/evaluation/probes.py", "max_iter=300", "max_iter=3", "evaluate transfer"),
        ("objectplay/training/data/augment.py", "0.2989", "0.3", "pretrain evaluate transfer"),
        ("objectplay/pipeline/media/crop.py", "INTER_CUBIC", "INTER_LINEAR", "scan track extract"),
        ("objectplay/pipeline/sources/toybox.py", "= 0.3", "= 0.4", "scan"),
    ],
)
def test_an_edit_in_a_checkout_reruns_the_stages_that_use_the_code(tmp_path, file, old, new, rerun):
    shutil.copytree(ROOT / "objectplay", tmp_path / "objectplay")
    text = (tmp_path / file).read_text()
    assert old in text
    (tmp_path / file).write_text(text.replace(old, new, 1))
    assert versions(tmp_path) == {name: str(stage.revision) for name, stage in STAGES.items()}
    (tmp_path / "pyproject.toml").touch()  # which an installed package lacks
    changed = [stage for stage, version in versions(tmp_path).items() if version != revisions.version(stage)]
    assert changed == rerun.split()
