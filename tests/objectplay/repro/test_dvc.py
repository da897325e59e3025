"""The workflow, through DVC itself."""

import csv
import shutil

import pytest

from tests.support import (
    ROOT,
    build,
    cli,
    epochs_in,
    read_json,
    read_samples,
    shell,
    start_dvc,
    tree,
    wait_until,
)
from tests.workspaces import commit, edit, make_workspace, repro, settings_of_run, write_colours


def gap_of(work):
    return settings_of_run(work)["pairs"]["gap"]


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
    assert repro(work, "--force", "--single-item", "shard") == ["shard@1", "shard@3"]
    assert all(path.stat().st_nlink == 2 for path in work.glob("data/shards/*/*.tar"))
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_an_experiment_with_a_transfer_stage(work):
    write_colours(work / "data/my set")
    edit(work, {"transfer.datasets": {"colours": "data/my set"}, "transfer.head": "linear"})
    shell("dvc", "exp", "run", "-S", "pairs.gap=2", cwd=work)
    assert gap_of(work) == 2 and read_json(work / "results/transfer/colours/metrics.json")["n_test"] == 8
    (work / "data/my set/test/red/0.bmp").unlink()
    assert repro(work) == ["scan", "transfer@colours"]


def test_a_gap_edited_during_pretrain_is_not_recorded(work):
    edit(work, {"profiles.toybox.epochs": 4})
    (work / "runs/pretrain/history.csv").unlink()
    process = start_dvc("repro", "pretrain", cwd=work)
    wait_until(lambda: epochs_in(work / "runs/pretrain/history.csv") >= 0, process)
    edit(work, {"pairs.gap": 2})
    assert "pairs changed while pretrain ran" in process.communicate()[0] and process.returncode
    assert not (work / "runs/pretrain/encoder.pt").exists()
    edit(work, {"pairs.gap": "any"})
    assert "Using that run" in shell("dvc", "repro", "-s", "pretrain", cwd=work)


def test_moved_unplugged_and_changed_inputs(work):
    before = tree(work / "data/shards")
    (work / "videos").rename(work / "moved")
    assert "Going on with the shards" in shell("dvc", "repro", cwd=work)
    assert tree(work / "data/shards") == before
    edit(work, {"profiles.toybox.videos": "moved"})
    assert repro(work) == ["scan", "evaluate"]

    shutil.copy(work / "moved/dot/dot1b.mp4", work / "moved/dot/dot1a.mp4")
    (work / "boxes.csv").write_text((work / "boxes.csv").read_text().replace(",12,22,8,", ",12,25,8,", 1))
    assert "Decoding 2 of 18" in shell("dvc", "repro", "shard", cwd=work)
    (work / "videos").symlink_to("moved")
    assert before != tree(work / "data/shards") == tree(build(work, out="clean"))


def test_the_crops_are_stored_once_before_the_shards_and_once_in_them(source, tmp_path):
    """Also after crops that DVC has already are decoded anew."""
    work = make_workspace(source, tmp_path / "work")
    for arguments in (["shard"], ["--force", "shard"]):
        shutil.rmtree(work / "data/.build.scratch", ignore_errors=True)
        assert "Decoding 18 of 18" in shell("dvc", "repro", *arguments, cwd=work)
        files = {path.stat().st_ino: path.read_bytes() for path in work.rglob("*") if path.is_file()}
        for sample in read_samples(work / "data/shards/3fps")[1::13]:  # frames that 1 fps does not have
            assert sum(content.count(sample["jpg"]) for content in files.values()) == 2


def test_a_queued_sweep_decodes_nothing_and_is_listed(work):
    """git ignores the videos and the transfer set, so the experiments' copies lack them."""
    write_colours(work / "data/colours")
    edit(work, {"transfer.datasets": {"c": "data/colours"}, "transfer.head": "linear"})
    shell("dvc", "exp", "run", "--queue", "-S", "pairs.gap=1,2", cwd=work)
    output = shell("dvc", "exp", "run", "--run-all", cwd=work)
    assert "stage extract" not in output and output.count("read as an image folder") == 2
    rows = csv.DictReader(shell("dvc", "exp", "show", "--csv", cwd=work).splitlines())
    swept = [row for row in rows if row["State"] == "Success"]
    assert sorted(row["pairs.gap"] for row in swept) == ["1", "2"]
    for row in swept:
        assert float(row["top1_low"]) <= float(row["results/metrics.json:top1"]) <= float(row["top1_high"])
    output = shell("dvc", "exp", "run", "--temp", "-S", "crops.rates=[1]", "extract", cwd=work)
    assert "Decoding 18 of 18" in output
    (work / "boxes.csv").write_text((work / "boxes.csv").read_text().replace(",12,22,8,", ",12,25,8,", 1))
    assert "Decoding 1 of 18" in shell("dvc", "exp", "run", "--temp", "extract", cwd=work)


def test_a_users_file_among_the_shards_survives_a_failed_checkout(work):
    (work / "data/shards/notes.txt").write_text("mine")
    shutil.rmtree(work / ".dvc/cache")
    (work / "data/shards/1fps/train-000000.tar").unlink()
    shell("dvc", "checkout", cwd=work, fails=True)
    assert (work / "data/shards/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"crops": {"rates": [1], "size": 32}}, "lacks crops.quality"),
        ({"transfer": {"datasets": {"c": "videos"}}}, "transfer.head"),
        ({"crops.rates": [1.0, 3]}, "Write it as [1, 3]"),
    ],
)
def test_a_key_that_dvc_cannot_watch_is_named_before_any_work(work, changes, message):
    edit(work, changes)
    output = shell("dvc", "repro", cwd=work, fails=True)
    assert message in output and "stage boxes" not in output and "stage pretrain" not in output


@pytest.mark.parametrize("name", ["data", "runs"])
def test_an_output_folder_that_is_a_link_is_refused_with_the_links_that_work(work, tmp_path, name):
    (work / name).rename(tmp_path / "disk")
    (work / name).symlink_to(tmp_path / "disk")
    output = shell("dvc", "repro", cwd=work, fails=True)
    assert f"{name} is a link" in output and "These may be links" in output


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
    shell("git", "checkout", "HEAD", ".", cwd=clone)
    shell("dvc", "pull", cwd=clone)
    edit(clone, {"pairs.gap": 1})
    assert repro(clone) == ["scan", "pretrain", "evaluate"] and gap_of(clone) == 1

    shell("git", "checkout", "HEAD", ".", cwd=clone)
    shell("dvc", "pull", cwd=clone)  # what it brings is known to be ours
    pulled = [clone / name for name in ("data/shards", "runs/pretrain", "results")]
    cli("build", work / "videos", "--boxes", work / "boxes.csv", "--out", pulled[0], S=["crops.size=32"])
    cli("pretrain", pulled[0], "--out", pulled[1], S=["epochs=0"])
    cli("evaluate", pulled[0], "--run", pulled[1], "--out", pulled[2])
    assert read_json(clone / "results/metrics.json")["train_steps"] == 0


def test_the_checkout_is_a_workspace_with_one_pipeline():
    """A second dvc.yaml among the sources would break `dvc params diff` there."""
    for name in ("objectplay", "benchmarks", "tests", "docs"):
        assert not list((ROOT / name).rglob("dvc.yaml"))
    assert shell("dvc", "stage", "list", "--name-only", cwd=ROOT).split()[:2] == ["scan", "track"]


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    assert "already has params.yaml" in shell("objectplay", "init", ".", fails=True)
    assert (tmp_path / "params.yaml").read_text() == "mine"


def test_a_users_files_beside_the_report_and_on_a_data_card_stay(work):
    shutil.copy(ROOT / "dvc.yaml", work)
    assert repro(work) == ["scan", "report"]
    card, table = work / "data/shards/1fps/README.md", work / "results/report/table-final.tex"
    licensed = card.read_text() + "Licence"
    card.unlink()
    card.write_text(licensed)
    table.write_text("mine")
    edit(work, {"evaluate.seed": 1})
    assert repro(work) == ["scan", "shard@1", "evaluate", "report"]
    assert (card.read_text(), table.read_text()) == (licensed, "mine")


def test_a_rate_that_was_added_and_taken_back_with_git_stops_nothing(work):
    edit(work, {"crops.rates": [1, 2, 3]})
    repro(work, "shard")
    shell("git", "checkout", ".", cwd=work)
    edit(work, {"evaluate.seed": 1})
    assert repro(work)[-1] == "evaluate"


def test_crops_that_are_damaged_in_dvcs_cache_too_are_never_packed(work):
    edit(work, {"crops.quality": 50})
    repro(work, "extract")
    (crops := next(work.glob("data/build/crops/*"))).chmod(0o644)
    crops.write_bytes(crops.read_bytes()[::-1])
    crops.chmod(0o444)
    assert "--force extract" in shell("dvc", "repro", "--single-item", "shard", cwd=work, fails=True)
    assert "Decoding 1 of 18" in shell("dvc", "repro", "--force", "extract", cwd=work)
    repro(work, "shard")
    assert tree(work / "data/shards") == tree(build(work, S=["crops.quality=50"], out="clean"))
