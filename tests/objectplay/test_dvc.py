"""The workflow, through DVC itself."""

import shutil

import pytest

from objectplay import stamps
from objectplay.stages import run_stage
from tests.support import ROOT, build, epochs_in, read_json, shell, start, tree, wait_until
from tests.workspaces import commit, edit, make_workspace, repro


@pytest.fixture(scope="module")
def finished(source, tmp_path_factory):
    folder = make_workspace(source, tmp_path_factory.mktemp("dvc") / "work")
    assert repro(folder) == ["scan", "boxes", "extract", "shard", "pretrain", "evaluate"]
    commit(folder)
    return folder


@pytest.fixture
def work(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "work")


def gap_of(work):
    return read_json(work / "runs/pretrain/run.json")["settings"]["pairs"]["gap"]


def test_comparing_gaps(work, shards):
    assert tree(work / "data/shards") == tree(shards)
    mine = [
        work / name for name in ("results/notes.txt", "data/shards/notes.txt", "data/shards/1fps/notes.txt")
    ]
    for path in mine:
        path.write_text("mine")
    edit(work, {"pairs.gap": 2, "pairs.fps": 3.0})
    assert repro(work) == ["scan", "pretrain", "evaluate"]
    assert ["params.yaml", "pairs.gap", "any", "2"] in map(
        str.split, shell("dvc", "params", "diff", cwd=work).splitlines()
    )
    assert "train_steps" in shell("dvc", "metrics", "diff", cwd=work)
    shell("dvc", "plots", "diff", cwd=work)
    assert len(list(work.glob("dvc_plots/static/*.png"))) == 4
    shell("git", "checkout", "params.yaml", cwd=work)
    assert repro(work) == ["scan"] and gap_of(work) == "any"
    assert repro(work, "--force", "--single-item", "shard") == ["shard"]
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_an_experiment_with_a_transfer_stage(work):
    from PIL import Image

    for name in (
        f"{split}/{colour}/{n}.png"
        for split in ("train", "test")
        for colour in ("red", "blue")
        for n in range(4)
    ):
        (work / "data/my set" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), name.split("/")[1]).save(work / "data/my set" / name)
    edit(work, {"transfer.datasets": {"colours": "data/my set"}, "transfer.head": "linear"})
    shell("dvc", "exp", "run", "-S", "pairs.gap=2", cwd=work)
    assert gap_of(work) == 2 and read_json(work / "results/transfer/colours/metrics.json")["n_test"] == 8
    (work / "data/my set/test/red/0.png").unlink()
    assert repro(work) == ["scan", "transfer@colours"]


def test_a_gap_edited_during_pretrain_is_not_recorded(work):
    edit(work, {"profiles.toybox.epochs": 4})
    (work / "runs/pretrain/history.csv").unlink()
    process = start("dvc", "repro", "pretrain", cwd=work)
    wait_until(lambda: epochs_in(work / "runs/pretrain/history.csv") >= 0, process)
    edit(work, {"pairs.gap": 2})
    assert "pairs changed while pretrain ran" in process.communicate()[0] and process.returncode
    assert not (work / "runs/pretrain/encoder.pt").exists()
    edit(work, {"pairs.gap": "any"})
    assert "Continuing after epoch 4" in shell("dvc", "repro", "-s", "pretrain", cwd=work)


def test_moved_unplugged_and_changed_inputs(work):
    before = tree(work / "data/shards")
    (work / "videos").rename(work / "moved")
    assert "dvc repro --downstream pretrain" in shell("dvc", "repro", cwd=work, fails=True)
    assert tree(work / "data/shards") == before
    edit(work, {"profiles.toybox.videos": "moved"})
    assert repro(work) == ["scan"]

    shutil.copy(work / "moved/dot/dot1b.mp4", work / "moved/dot/dot1a.mp4")
    (work / "boxes.csv").write_text((work / "boxes.csv").read_text().replace(",12,22,8,", ",12,25,8,", 1))
    assert "Decoding 2 of 18" in shell("dvc", "repro", "shard", cwd=work)
    (work / "videos").symlink_to("moved")
    assert before != tree(work / "data/shards") == tree(build(work, out="clean"))


def test_changed_code_outdates_its_stage(work, monkeypatch):
    code = stamps.code
    monkeypatch.setattr(stamps, "code", lambda stage: "edited" if stage == "evaluate" else code(stage))
    monkeypatch.chdir(work)
    run_stage("scan", [], work, work, "")
    status = shell("dvc", "status", "--json")
    assert "stamps/evaluate" in status and '"pretrain"' not in status and '"extract"' not in status


def test_a_misspelt_key_stops_the_first_stage(work):
    edit(work, {"train.lrr": 1, "crops.size": 32})
    output = shell("dvc", "repro", cwd=work, fails=True)
    assert "Did you mean lr" in output and output.count("Running stage") == 1


def test_a_gap_longer_than_the_videos_is_refused_before_decoding(work):
    edit(work, {"pairs.gap": 30, "pairs.mode": "fixed", "crops.size": 32})
    output = shell("dvc", "repro", cwd=work, fails=True)
    assert "largest usable gap is 4 s" in output and "Decoding" not in output


def test_shards_travel_by_a_remote(work, tmp_path):
    shell("dvc", "remote", "add", "--default", "store", tmp_path / "store", cwd=work)
    commit(work)
    shell("dvc", "push", cwd=work)

    shell("objectplay", "init", "other")
    shell("dvc", "import", work, "data/shards/3fps", "--out", "toys", cwd="other")
    assert tree(tmp_path / "other/toys") == tree(work / "data/shards/3fps")

    clone = tmp_path / "clone"
    shell("git", "clone", work, clone)
    shell("dvc", "pull", "shard", cwd=clone)
    edit(clone, {"pairs.gap": 2})
    assert repro(clone, "--downstream", "pretrain") == ["pretrain", "evaluate"] and gap_of(clone) == 2
    assert "dvc repro --downstream pretrain" in shell("dvc", "repro", cwd=clone, fails=True)
    assert tree(clone / "data/shards") == tree(work / "data/shards")


def test_the_checkout_is_a_workspace_with_one_pipeline():
    """A second dvc.yaml among the sources would break `dvc params diff` there."""
    for name in ("objectplay", "benchmarks", "tests", "docs"):
        assert not list((ROOT / name).rglob("dvc.yaml"))
    assert shell("dvc", "stage", "list", "--name-only", cwd=ROOT).split()[:2] == ["scan", "boxes"]


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    assert "already has params.yaml" in shell("objectplay", "init", ".", fails=True)
    assert (tmp_path / "params.yaml").read_text() == "mine"
