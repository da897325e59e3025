"""What the first release wrote, made here by that release's own code from git's history."""

import shutil
import subprocess

import pytest
import torch

from objectplay.core.settings import parse_yaml
from tests import support
from tests.clips import PANEL, make_clip
from tests.support import (
    ROOT,
    cli,
    epochs_in,
    overrides,
    read_json,
    shell,
    start,
    tree,
    wait_until,
    write_boxes,
)
from tests.workspaces import commit, edit, make_workspace, repro

RELEASE = "5a55415"
STUDY = "seeds: 0\ntables: {a: {settings: {untrained: {epochs: 0}}}}\n"
OWN_STAGE = """
  # mine
  count:
    cmd: ls data/shards > count.txt
    deps: [data/shards]
    outs: [count.txt]
"""


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks commit {RELEASE}")
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    return folder


@pytest.fixture(scope="module")
def released(code, source, tmp_path_factory):
    """A workspace that has tried two gaps and run a study, and a run that was killed."""
    folder = tmp_path_factory.mktemp("released")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(support.ENVIRONMENT, "PYTHONPATH", str(code))
        work = make_workspace(source, folder / "work")
        text = (work / "dvc.yaml").read_text().replace("  pretrain:", "  # my note\n  pretrain:")
        (work / "dvc.yaml").write_text(text.replace("\nplots:", f"{OWN_STAGE}\nplots:"))
        assert "shard" in repro(work)
        edit(work, {"pairs.gap": 2, "transfer": {"datasets": {}}, "crops.rates": [1.0, 3]})
        repro(work)
        (work / "studies").mkdir()
        (work / "studies/mine.yaml").write_text(STUDY)
        shell("objectplay", "study", "mine", cwd=work)
        commit(work)
        longer = overrides("profiles.toybox.epochs=3")
        process = start("objectplay", "pretrain", "data/shards", "--out", "runs/killed", *longer, cwd=work)
        wait_until(lambda: epochs_in(work / "runs/killed/history.csv") >= 1, process)
        process.kill()
        process.communicate()
    return work


@pytest.fixture
def old(released, tmp_path):
    return shutil.copytree(released, tmp_path / "old")


def unordered(value):
    if isinstance(value, dict):
        return {key: unordered(inner) for key, inner in value.items() if key != "desc"}
    return sorted(value, key=str) if isinstance(value, list) else value


def test_an_upgrade_keeps_the_users_edits_and_decodes_and_trains_nothing(old):
    run, metrics = tree(old / "runs/pretrain"), read_json(old / "results/metrics.json")
    for command in (["dvc", "repro"], ["objectplay", "study", "mine"]):
        assert "`objectplay upgrade`" in shell(*command, cwd=old, fails=True)
    shutil.rmtree(old / "data/.build.scratch")  # which a clone lacks
    shell("objectplay", "upgrade", cwd=old)
    assert not (old / "data/build/crops.bin").exists()
    assert "up to date" in shell("objectplay", "upgrade", cwd=old)
    ours, shipped = (parse_yaml(folder / "dvc.yaml", "") for folder in (old, ROOT))
    assert ours["stages"].pop("count") and unordered(ours) == unordered(shipped)
    assert all(
        note in (old / "dvc.yaml").read_text() for note in ("# my note\n  pretrain:", "# mine\n  count:")
    )
    train = parse_yaml(old / "params.yaml", "")["train"]
    assert (train["lr"], train["optimiser"], train["batch_size"]) == ("recipe", "recipe", 16)
    assert "# Samples a second" in (old / "params.yaml").read_text()
    assert parse_yaml(old / "params.yaml", "")["transfer"] == {"datasets": {}, "head": "mlp", "seed": 0}
    assert all(
        (old / name).read_text() == (ROOT / name).read_text() for name in (".dvcignore", ".dvc/config")
    )

    output = shell("dvc", "repro", cwd=old)
    assert "Decoding 0 of 18" in output and "Training on" not in output
    assert run.items() < tree(old / "runs/pretrain").items()  # and its curves
    assert metrics.items() <= read_json(old / "results/metrics.json").items()
    shell("objectplay", "study", "mine", cwd=old)
    assert "Using that run" in next(old.glob("studies/mine/runs/*/log.txt")).read_text()
    edit(old, {"pairs.gap": "any"})
    assert "Using that run" in shell("dvc", "repro", "pretrain", cwd=old)


def test_only_the_crops_that_may_be_wrong_are_decoded_again(code, tmp_path, monkeypatch):
    make_clip(tmp_path / "videos/plain.mp4", 31)
    make_clip(tmp_path / "videos/decoded_in_full.avi", 31, vcodec="mpeg4")
    make_clip(tmp_path / "videos/interlaced.mp4", 31, flags="+ildct+ilme")
    rows = [(path.name, "toy", 1, frame, *PANEL) for path in tmp_path.glob("videos/*") for frame in (0, 30)]
    command = [
        "objectplay",
        "build",
        "videos",
        "--boxes",
        write_boxes(tmp_path / "boxes.csv", rows),
        *overrides(),
    ]
    with monkeypatch.context() as patch:
        patch.setitem(support.ENVIRONMENT, "PYTHONPATH", str(code))
        shell(*command, "--out", "shards")
    assert "Decoding 1 of 3" in shell(*command, "--out", "shards")
    shell(*command, "--out", "clean")
    assert tree(tmp_path / "shards") == tree(tmp_path / "clean")


def test_an_upgrade_without_the_videos(old):
    shutil.rmtree(old / "videos")
    shell("objectplay", "upgrade", cwd=old)
    output = shell("dvc", "repro", cwd=old)
    assert "Using that run" in output and "stage extract" not in output


def test_a_clone_is_told_to_fetch_its_results_first(old):
    shutil.rmtree(old / "data/shards")
    assert "dvc pull" in shell("objectplay", "upgrade", cwd=old, fails=True)
    assert not shell("git", "diff", cwd=old)


def test_a_checkout_whose_dvc_yaml_came_with_git_is_stopped_too(old):
    shutil.copy(ROOT / "dvc.yaml", old)
    edit(old, {"crops.rates": [1, 3]})
    assert "dvc.lock is from an earlier" in shell("dvc", "repro", cwd=old, fails=True)


def test_its_shards_runs_and_checkpoints_open_and_train_alike(old, run, tmp_path, capsys):
    cli("evaluate", old / "data/shards", "--run", old / "runs/pretrain", "--out", "scored")
    assert (
        read_json(old / "results/metrics.json").items() <= read_json(tmp_path / "scored/metrics.json").items()
    )
    cli("pretrain", old / "data/shards", "--out", old / "runs/killed", S=["epochs=3"])
    assert "Continuing after epoch" in capsys.readouterr().err
    theirs, ours = (torch.load(folder / "encoder.pt") for folder in (old / "runs/killed", run))
    assert all(torch.equal(theirs[name], ours[name]) for name in ours)
