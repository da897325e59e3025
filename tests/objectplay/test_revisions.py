"""A stage's version changes when its results do, and otherwise stays."""

import filecmp
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from objectplay import revisions
from objectplay.revisions import STAGES
from tests.objectplay.fixed_outputs import RECORD, outputs
from tests.support import ROOT, read_json, replace_in

REMEDY = "Raise its number in objectplay/revisions.py, and run python -m tests.objectplay.fixed_outputs"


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


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    return shutil.copytree(ROOT / "objectplay", tmp_path_factory.mktemp("code") / "objectplay").parent


def versions(code):
    with patch.object(revisions, "ROOT", code / "objectplay"):
        return {stage: revisions.version.__wrapped__(stage) for stage in STAGES}


@pytest.mark.parametrize(
    ("file", "old", "new", "rerun"),
    [
        ("objectplay/core/files.py", "import csv", "import csv  # a comment\n\n", ""),
        ("objectplay/training/engine/optimiser.py", "A linear warm-up", "A warm-up", ""),
        ("objectplay/core/stores.py", "= 30", "= 60", ""),
        ("objectplay/core/url.py", "1 << 20", "1 << 21", ""),
        ("objectplay/core/atomic.py", ".partial-", ".part-", ""),
        ("objectplay/training/engine/pretrain.py", "Lower train.lr", "Try a lower train.lr", ""),
        ("objectplay/core/files.py", "sort_keys=True", "sort_keys=False", " ".join(STAGES)),
        ("objectplay/report/base.html", "14px", "15px", "report"),
        ("objectplay/core/console.py", "= 10", "= 20", ""),
        ("objectplay/training/engine/pair_picture.py", "10, 96", "8, 96", ""),
        ("objectplay/training/methods/simclr.py", "^ 1", "^ 0", "pretrain"),
        ("objectplay/training/evaluation/probes.py", "max_iter=300", "max_iter=3", "evaluate transfer"),
        ("objectplay/training/data/augment.py", "0.2989", "0.3", "pretrain evaluate transfer"),
        ("objectplay/pipeline/media/crop.py", "INTER_CUBIC", "INTER_LINEAR", "scan track extract"),
        ("objectplay/pipeline/sources/toybox.py", "= 0.3", "= 0.4", "scan"),
    ],
)
def test_an_edit_in_a_checkout_reruns_the_stages_that_use_the_code(copy, file, old, new, rerun):
    (copy / "pyproject.toml").unlink(missing_ok=True)  # which an installed package lacks
    shutil.copytree(ROOT / "objectplay", copy / "objectplay", copy_function=restore, dirs_exist_ok=True)
    replace_in(copy / file, old, new)
    assert versions(copy) == {name: str(stage.revision) for name, stage in STAGES.items()}
    (copy / "pyproject.toml").touch()
    assert [
        stage for stage, new in versions(copy).items() if new != revisions.version(stage)
    ] == rerun.split()


def restore(original, copy):
    if Path(original).suffix != ".pyc" and not filecmp.cmp(original, copy, shallow=False):
        shutil.copy(original, copy)
