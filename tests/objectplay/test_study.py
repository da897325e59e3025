import csv

import psutil
import pytest

from common.errors import UserError
from objectplay.study import slots
from objectplay.study_plan import plan_study
from tests.support import shell, start, wait_until
from tests.workspaces import edit, make_workspace

STUDY = """
seeds: 0
base: {pairs.gap: any}
tables:
  gaps:
    settings:
      self: {pairs.positive: self}
      fixed: {pairs.mode: fixed, pairs.gap: [0, 1, 30]}
  other:
    settings:
      untrained: {epochs: 0}
"""


def test_the_paper_has_27_settings_and_two_seeds():
    plan = plan_study("paper", [])
    assert len(list(plan.listing(None))) == len(set(plan.runs.values())) == 54
    assert [len(plan.runs_of([table])) for table in "1234"] == [10, 22, 24, 10]
    assert plan.rows["2"][0].runs == plan.rows["1"][0].runs == ["self-1fps-seed0", "self-1fps-seed1"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("30", "0.5", "fixed, gap 0.5: pairs"),
        ("epochs", "crops.size", "not crops.size"),
        ("seeds", "seed", "mean seeds"),
    ],
)
def test_a_mistake_in_a_study_is_refused_at_once(tmp_path, old, new, message):
    (tmp_path / "mine.yaml").write_text(STUDY.replace(old, new))
    with pytest.raises(UserError, match=message):
        plan_study("mine.yaml", ["pairs.fps=1", "pairs.positive=transform"])


def test_each_gpu_gets_one_run():
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots(["2", "5", "7"], None)] == ["2", "5", "7"]
    assert len(slots([], None)) == 1 and "CUDA_VISIBLE_DEVICES" not in slots([], 2)[1]


def test_a_study_that_is_stopped_fails_in_part_and_is_rerun(source, tmp_path):
    work = make_workspace(source, tmp_path / "work")
    (work / "studies").mkdir()
    (work / "studies/mine.yaml").write_text(STUDY)
    runs, command = work / "studies/mine/runs", ["objectplay", "study", "mine", "--table", "gaps"]

    process = start(*command, cwd=work)
    wait_until((runs / "transform-1fps-range1-seed0/log.txt").exists, process)
    children = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    process.communicate()
    assert process.returncode and not any(child.is_running() for child in children)
    finished = (runs / "self-1fps-seed0/log.txt").stat().st_mtime_ns

    edit(work, {"pairs.gap": 2})  # the study sets its own
    output = shell(*command, "--jobs", 2, cwd=work, fails=True)
    assert "1 of 3 runs are finished" in output and "transform-1fps-fixed30-seed0 failed" in output
    assert "largest usable gap is 4" in (runs / "transform-1fps-fixed30-seed0/log.txt").read_text()
    assert (runs / "self-1fps-seed0/log.txt").stat().st_mtime_ns == finished
    tables = [
        (work / f"studies/mine/table-{name}.csv").read_text().splitlines() for name in ("gaps", "other")
    ]
    statuses = [row["seeds"] for table in tables for row in csv.DictReader(table)]
    assert statuses == ["1 done", "1 done", "1 done", "1 failed", "1 not run"]
    assert "epochs_0" not in shell("dvc", "status", cwd=work)
