import csv
import re

import psutil
import pytest

from objectplay.core.errors import UserError
from objectplay.study.plan import plan_study
from objectplay.study.run import slots
from tests.support import read_json, shell, start, wait_until
from tests.workspaces import edit, make_workspace, write_colours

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
    assert len(list(plan.listing(None))) == len({run.pretraining for run in plan.runs.values()}) == 54
    assert [len(plan.runs_of([table])) for table in "1234"] == [10, 22, 24, 10]
    assert plan.rows["2"][0].runs == plan.rows["1"][0].runs == ["self-1fps-seed0", "self-1fps-seed1"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("30", "0.5", "fixed, gap 0.5: pairs"),
        ("epochs", "crops.size", "not crops.size"),
        ("pairs.mode: fixed", ", ".join(f"train.{key}: {[*range(100)]}" for key in "abc"), "limit is 5,000"),
        ("seeds", "seed", "mean seeds"),
        ("pairs.gap: any", "train.seed: 3", "base sets train.seed"),
    ],
)
def test_a_mistake_in_a_study_is_refused_at_once(tmp_path, old, new, message):
    (tmp_path / "mine.yaml").write_text(STUDY.replace(old, new))
    with pytest.raises(UserError, match=message):
        plan_study("mine.yaml", ["pairs.fps=1", "pairs.positive=transform"])


def test_a_study_varies_recipes_and_names_only_what_was_chosen(tmp_path):
    settings = "{a: {recipe: [paper, tuned]}, b: {recipe: tuned, train.method: byol, augment.hue: 0}}"
    (tmp_path / "mine.yaml").write_text(f"seeds: 0\ntables: {{t: {{settings: {settings}}}}}")
    assert {name: run.train.optimiser for name, run in plan_study("mine.yaml", []).runs.items()} == {
        "transform-1fps-seed0": "sgd",
        "transform-1fps-recipe_tuned-seed0": "muon",
        "byol-transform-1fps-recipe_tuned-hue_0_0-seed0": "muon",
    }
    assert {run.train.optimiser for run in plan_study("paper", ["profile=toybox"]).runs.values()} == {"sgd"}
    assert len({run.pretraining for run in plan_study("colour", []).runs.values()}) == 18


def test_a_setting_with_seeds_runs_those_seeds(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "seeds: [0, 9]\ntables: {a: {settings: {s: {train.seed: [1, 2, 3]}}}}"
    )
    plan = plan_study("mine.yaml", [])
    assert [[plan.runs[run].train.seed for run in row.runs] for row in plan.rows["a"]] == [[1], [2], [3]]


def test_a_changed_study_scores_what_it_is_given_and_keeps_the_finished_runs(work):
    write_colours(work / "data/a")
    write_colours(work / "data/b", count=5)
    edit(work, {"transfer.datasets": {"c": "data/a"}, "transfer.head": "linear"})
    (work / "studies").mkdir()
    (work / "studies/mine.yaml").write_text("seeds: 1\ntables: {t: {transfer: true, settings: {plain: {}}}}")
    folder, command = work / "studies/mine", ["objectplay", "study", "mine"]
    shell(*command, cwd=work)
    assert "shortened" not in (folder / "tables.md").read_text()

    (folder / "table-final.tex").write_text("mine")
    with (folder / "dvc.yaml").open("a") as file:
        file.write("  mine:  # my stage\n    cmd: 'true'\n")
    shell(*command, "-Sepochs=0", "-Strain.seed=0", "-Stransfer.datasets={c: data/b}", cwd=work)
    scored = {path.parts[-5]: read_json(path)["n_test"] for path in folder.glob("runs/*/*/*/c/metrics.json")}
    assert scored == {"transform-1fps-seed1": 8, "1fps-epochs_0-seed0": 10}
    assert (folder / "table-final.tex").exists() and "# my stage" in (folder / "dvc.yaml").read_text()
    for name in ("tables.md", "table-t.csv", "report.html"):
        assert all(word in (folder / name).read_text() for word in ("shortened", "epochs=0"))

    shell("dvc", "gc", "--workspace", "--force", cwd=work)
    (folder / "runs/transform-1fps-seed1/encoder.pt").unlink()
    shell("dvc", "checkout", folder / "runs/transform-1fps-seed1/encoder.pt", cwd=work)
    assert "1 of 1 runs are finished" in shell(*command, cwd=work)
    edit(work, {"train.lr": 0.01})
    assert re.match(r"transform-1fps-seed1-\w{6} ", shell(*command, "--list", cwd=work))

    (work / "videos").rename(work / "away")
    edit(work, {"crops.size": 48})
    assert "built with crops.size 64" in shell(*command, cwd=work, fails=True)


def test_each_gpu_gets_one_run():
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots(["2", "5", "7"], None)] == ["2", "5", "7"]
    assert [slot["OBJECTPLAY_JOBS_PER_GPU"] for slot in slots(["0", "1"], 3)] == ["2", "1", "2"]
    assert len(slots([], None)) == 1 and "CUDA_VISIBLE_DEVICES" not in slots([], 2)[1]


def test_a_study_that_is_stopped_fails_in_part_and_is_rerun(source, tmp_path):
    work = make_workspace(source, tmp_path / "work")
    (work / "studies").mkdir()
    (work / "studies/mine.yaml").write_text(STUDY)
    runs, command = work / "studies/mine/runs", ["objectplay", "study", "mine", "--table", "gaps"]

    process = start(*command, cwd=work)
    wait_until((runs / "transform-1fps-gap1-seed0/log.txt").exists, process)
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


def planned(tmp_path, settings):
    (tmp_path / "mine.yaml").write_text(f"seeds: 0\ntables: {{t: {{settings: {settings}}}}}")
    plan = plan_study("mine.yaml", [])
    return [(row.label, row.differences, *row.runs) for row in plan.rows["t"]]


def test_a_label_names_no_setting_that_its_run_did_not_use(tmp_path):
    assert planned(tmp_path, "{a: {pairs.gap: [0, 1, 2], pairs.mode: [fixed, range]}}") == [
        ("a, gap 0", "positive self", "self-1fps-seed0"),
        ("a, gap 1", "positive transform, gap 1", "transform-1fps-gap1-seed0"),
        ("a, gap 2, mode fixed", "positive transform, gap 2, mode fixed", "transform-1fps-fixed2-seed0"),
        ("a, gap 2, mode range", "positive transform, gap 2, mode range", "transform-1fps-range2-seed0"),
    ]
    assert planned(tmp_path, "{a: {train.method: [simclr, byol], train.temperature: [0.1, 0.5]}}") == [
        ("a, method simclr, temperature 0.1", "", "transform-1fps-seed0"),
        ("a, method simclr, temperature 0.5", "", "transform-1fps-temperature_0_5-seed0"),
        ("a, method byol", "", "byol-transform-1fps-seed0"),
    ]


def test_a_study_of_subsets_and_labels_trains_once_and_evaluates_many_times(work):
    (work / "studies").mkdir()
    text = "seeds: 0\ntables: {t: {settings: {s: {subset.objects_per_class: 1, evaluate.label_fraction: X}}}}"
    for fractions, wanted in (
        ("[0.2]", "1 trainings, 1 evaluations"),
        ("[0.2, 1]", "0 trainings, 1 evaluations"),
    ):
        (work / "studies/mine.yaml").write_text(text.replace("X", fractions))
        assert wanted in shell("objectplay", "study", "mine", cwd=work)
    (run,) = work.glob("studies/mine/runs/[!.]*")
    found = [read_json(path) for path in sorted(run.glob("results*/metrics.json"))]
    rows = list(csv.DictReader((work / "studies/mine/table-t.csv").read_text().splitlines()))
    assert [metrics["n_labels"] for metrics in found] == [6, 30]
    assert [float(row["top1"]) for row in rows] == pytest.approx([m["top1"] for m in found], abs=0.011)
    assert (work / "studies/mine/table-t-accuracy.pdf").exists()
