"""Through DVC: no result is served for what did not make it, and no finished work is done again."""

import os
import shutil
import signal

import psutil
import pytest

from objectplay.core.files import read_csv
from tests import support
from tests.clips import make_clip
from tests.support import epochs_in, read_json, replace_in, shell, start, start_dvc, wait_until
from tests.workspaces import edit, repro, settings_of_run


def after_the_stage(work, stage, act):
    """Act between the stage's end and DVC's record of it, while DVC is held still."""
    process = start_dvc("repro", "--single-item", stage, cwd=work)
    dvc = psutil.Process(process.pid)
    wait_until(lambda: any("objectplay stage" in " ".join(c.cmdline()) for c in dvc.children()), process)
    dvc.suspend()
    wait_until(lambda: all(child.status() == psutil.STATUS_ZOMBIE for child in dvc.children()), process)
    act(process)
    dvc.resume()
    return process.communicate()[0]


def test_a_gap_edited_before_dvc_records_the_run_is_trained(work):
    edit(work, {"pairs.gap": 1})
    after_the_stage(work, "pretrain", lambda process: edit(work, {"pairs.gap": 2}))
    assert settings_of_run(work)["pairs"]["gap"] == 1
    assert "trained with other pairs" in shell(
        "dvc", "repro", "--downstream", "pretrain", cwd=work, fails=True
    )
    assert repro(work, "pretrain") == ["scan", "pretrain"]
    assert settings_of_run(work)["pairs"]["gap"] == 2


def test_epochs_edited_likewise_are_never_scored_and_then_trained(work):
    edit(work, {"epochs": 0})
    after_the_stage(work, "pretrain", lambda process: edit(work, {"epochs": 2}))
    assert "trained with other epochs" in shell(
        "dvc", "repro", "--downstream", "pretrain", cwd=work, fails=True
    )
    assert repro(work, "--downstream", "pretrain") == ["pretrain", "evaluate"]
    assert settings_of_run(work)["epochs"] == 2


def test_a_changed_recipe_or_changed_weights_to_start_from_are_never_missed(work):
    shutil.copytree(work / "runs/pretrain", work / "start")
    edit(work, {"recipe": "tuned"})  # a key that the profile lacked, and that DVC does not watch
    assert "trained with other" in shell("dvc", "repro", "--downstream", "pretrain", cwd=work, fails=True)
    assert repro(work, "pretrain") == ["scan", "pretrain"]
    assert settings_of_run(work)["train"]["optimiser"] == "muon"
    shutil.copytree(work / "runs/pretrain", work / "other")
    edit(work, {"model.weights": "start", "epochs": 0})
    repro(work, "pretrain")
    shutil.rmtree(work / "start")
    (work / "other").rename(work / "start")
    assert "initial weights" in shell("dvc", "repro", "pretrain", cwd=work)
    edit(work, {"model.weights": "runs/pretrain"})
    assert "Start from a copy" in shell("dvc", "repro", cwd=work, fails=True)
    assert (work / "runs/pretrain/encoder.pt").exists()


def test_the_other_stages_settings_edited_likewise_are_used(work):
    edit(work, {"evaluate.label_fraction": 0.5})
    after_the_stage(work, "evaluate", lambda process: edit(work, {"evaluate.label_fraction": 1}))
    repro(work)
    assert read_json(work / "results/metrics.json")["n_labels"] == 60
    edit(work, {"crops.size": 40})
    after_the_stage(work, "extract", lambda process: edit(work, {"crops.size": 48}))
    repro(work, "shard")
    assert read_json(work / "data/shards/1fps/index.json")["settings"]["size"] == 48


def test_a_run_that_dvc_was_killed_before_recording_is_used(work):
    edit(work, {"pairs.gap": 1})
    after_the_stage(work, "pretrain", lambda process: process.terminate())
    assert "Using that run" in shell("dvc", "repro", "pretrain", cwd=work)
    assert settings_of_run(work)["pairs"]["gap"] == 1


@pytest.mark.parametrize(("devices", "shell_name"), [(1, "sh"), (2, "sh"), (1, "bash")])
def test_training_stops_with_a_killed_dvc_and_continues(work, devices, shell_name, monkeypatch):
    """DVC starts a stage through $SHELL. bash gives way to the stage, and dash stays as its parent."""
    monkeypatch.setitem(support.ENVIRONMENT, "SHELL", shutil.which(shell_name))
    edit(work, {"epochs": 8, "devices": devices})
    (work / "runs/pretrain/history.csv").unlink()
    process = start("dvc", "repro", "--single-item", "pretrain", cwd=work, real=True)
    wait_until(lambda: epochs_in(work / "runs/pretrain/history.csv") >= 1, process)
    os.kill(process.pid, signal.SIGTERM)
    process.communicate()  # returns when the stage, which shares its output, has gone too
    assert not (work / "runs/pretrain/run.json").exists()
    edit(work, {"devices": 1})
    curves = work / "runs/pretrain/dvclive/plots/metrics"
    assert "Continuing after epoch" in shell("dvc", "repro", "pretrain", cwd=work)
    history = read_csv(work / "runs/pretrain/history.csv")
    for name in ("loss", "lr", "knn_top1"):
        logged = [line.split("\t") for line in (curves / f"{name}.tsv").read_text().splitlines()[1:]]
        assert logged and logged == [[row["epoch"], row[name]] for row in history if row[name]]


def test_what_does_not_change_the_weights_trains_nothing(work, checkout):
    replace_in(checkout / "objectplay/core/files.py", "import csv", "# a comment\nimport csv")
    replace_in(checkout / "objectplay/training/methods/simclr.py", "SimCLR's loss.", "The NT-Xent loss.")
    replace_in(checkout / "objectplay/training/engine/pair_picture.py", "10, 96", "8, 96")
    replace_in(checkout / "objectplay/core/stores.py", "= 30", "= 60")
    assert repro(work) == ["scan"]
    edit(work, {"profiles.toybox.credit": "Me", "crops.rates": [1, 2]})
    assert repro(work) == ["scan", "track", "boxes", "extract", "shard@1", "shard@2", "evaluate"]
    assert sorted(path.name for path in (work / "data/shards").iterdir()) == ["1fps", "2fps"]


def test_edited_training_code_retrains_without_the_videos(work, checkout):
    (work / "videos").rename(work / "away")
    before = (work / "runs/pretrain/encoder.pt").read_bytes()
    replace_in(checkout / "objectplay/training/methods/simclr.py", "/ temperature", "/ temperature / 2")
    replace_in(
        checkout / "objectplay/pipeline/media/crop.py", "INTER_CUBIC", "INTER_LINEAR"
    )  # waits for the videos
    assert repro(work) == ["scan", "pretrain", "evaluate"]
    assert (work / "runs/pretrain/encoder.pt").read_bytes() != before
    (work / "away").rename(work / "videos")
    assert "Decoding 18 of 18" in shell("dvc", "repro", "extract", cwd=work)


OTHER = {"videos": "videos", "boxes": "boxes.csv", "image_size": 32, "epochs": 1}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"profiles.other": OTHER, "profile": "other"}, "profile toybox, and now it is other"),
        ({"crops.quality": 50}, "crops.quality 95, and now it is 50"),
        ({"crops.rates": [1]}, "crops.rates [1, 3], and now it is [1]"),
        ({"profiles.toybox.exclude": "dot", "pairs.gap": 1}, "exclude [], and now it is ['dot']"),
        ({"profiles.toybox.videos": "others", "pairs.gap": 1}, "videos videos, and now it is others"),
    ],
)
def test_without_the_videos_shards_of_other_settings_are_refused(work, changes, message):
    (work / "videos").rename(work / "away")
    edit(work, changes)
    for arguments in ([], ["--downstream", "pretrain"]):
        output = shell("dvc", "repro", *arguments, cwd=work, fails=True)
        assert message in output and "Training on" not in output


def test_without_the_videos_another_drawn_split_or_other_boxes_are_refused(work):
    (work / "boxes.csv").write_text((work / "boxes.csv").read_text().replace(",split", ",unused"))
    (work / "videos").rename(work / "away")
    assert "boxes' contents" in shell("dvc", "repro", cwd=work, fails=True)
    (work / "away").rename(work / "videos")
    repro(work)
    (work / "videos").rename(work / "away")
    edit(work, {"split.seed": 5})
    assert "built with split" in shell("dvc", "repro", "--downstream", "pretrain", cwd=work, fails=True)


def test_shards_of_other_videos_than_were_scanned_last_are_refused(work):
    (work / "studies").mkdir()
    (work / "studies/mine.yaml").write_text("seeds: 0\ntables: {t: {settings: {s: {}}}}")
    shutil.copytree(work / "videos", work / "others")
    make_clip(work / "others/bar/bar1a.mp4", 25, fps=6)
    edit(work, {"profiles.toybox.videos": "others", "pairs.gap": 1})
    repro(work, "track")
    shutil.rmtree(work / "others")
    for command in ("objectplay study mine", "dvc repro", "dvc repro --downstream pretrain"):
        output = shell(*command.split(), cwd=work, fails=True)
        assert (
            "not of the videos and boxes that were scanned last" in output and "built from them" not in output
        )
    assert any(work.glob("data/build/crops/*"))


def test_settings_that_have_been_trained_come_back_without_scan_too(work):
    said = []
    for gap in (1, 2, 1):
        edit(work, {"pairs.gap": gap})
        said.append(shell("dvc", "repro", "--single-item", "pretrain", cwd=work))
    assert ["Training on" in one for one in said] == [True, True, False]
    assert settings_of_run(work)["pairs"]["gap"] == 1
