"""What each earlier release wrote, made here by its own code from git's history."""

import os
import shutil
import subprocess

import pytest

from objectplay.core.errors import UserError
from objectplay.core.settings import parse_yaml
from tests import support
from tests.clips import make_clip
from tests.support import (
    ROOT,
    cli,
    read_json,
    shell,
    tree,
)
from tests.workspaces import commit, copy_workspace, edit, make_workspace, repro

FIRST, SECOND = "5a55415", "7f8fd3a"
STUDY = "seeds: 0\ntables: {a: {settings: {untrained: {epochs: 0}}}}\n"
OWN_STAGE = """
  # mine
  count:
    cmd: ls data/shards > count.txt
    deps: [data/shards]
    outs: [count.txt]
"""


@pytest.fixture(scope="module", params=[FIRST, SECOND])
def release(request):
    return request.param


@pytest.fixture(scope="module")
def code(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    archive = subprocess.run(["git", "archive", release], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks commit {release}")
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    return folder


@pytest.fixture(scope="module")
def released(release, code, source, tmp_path_factory):
    """A workspace that has tried two gaps and run a study, and what the commands wrote beside it."""
    folder = tmp_path_factory.mktemp("released")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(support.ENVIRONMENT, "PYTHONPATH", str(code))
        work = make_workspace(source, folder / "work")
        text = (work / "dvc.yaml").read_text().replace("  pretrain:", "  # my note\n  pretrain:")
        (work / "dvc.yaml").write_text(text.replace("\n  transfer:", f"{OWN_STAGE}\n  transfer:"))
        assert "pretrain" in repro(work, "pretrain")
        loosely = {"transfer": {"datasets": {}}, "crops.rates": [1.0, 3]} if release == FIRST else {}
        edit(work, {"pairs.gap": 2, **loosely})
        repro(work)
        (work / "studies").mkdir()
        (work / "studies/mine.yaml").write_text(STUDY)
        shell("objectplay", "study", "mine", cwd=work)
        commit(work)
        for command in (
            "build videos --boxes=boxes.csv --out=s",
            "pretrain s --out=p -Sprofiles.toybox.epochs=0",
            "evaluate s --run=p --out=r",
        ):
            shell("objectplay", *command.split(), cwd=work)
    return work


@pytest.fixture
def old(released, tmp_path):
    return copy_workspace(released, tmp_path / "old")


def unordered(value):
    if isinstance(value, dict):
        return {key: unordered(inner) for key, inner in value.items() if key != "desc"}
    return sorted(value, key=str) if isinstance(value, list) else value


def test_an_upgrade_keeps_the_users_edits_and_trains_nothing(old, release):
    run, metrics = tree(old / "runs/pretrain"), read_json(old / "results/metrics.json")
    for command in (["dvc", "repro"], ["objectplay", "study", "mine"]):
        assert "`objectplay upgrade`" in shell(*command, cwd=old, fails=True)
    shutil.rmtree(old / "data/.build.scratch")  # which a clone lacks
    shell("objectplay", "upgrade", cwd=old)
    assert "up to date" in shell("objectplay", "upgrade", cwd=old)
    ours, shipped = (parse_yaml(folder / "dvc.yaml", "") for folder in (old, ROOT))
    ours["stages"].setdefault("report", shipped["stages"]["report"])  # which the tests' workspaces lack
    assert ours["stages"].pop("count") and unordered(ours) == unordered(shipped)
    assert all(
        note in (old / "dvc.yaml").read_text() for note in ("# my note\n  pretrain:", "# mine\n  count:")
    )
    train = parse_yaml(old / "params.yaml", "")["train"]
    assert (train["lr"], train["optimiser"], train["batch_size"]) == ("recipe", "recipe", 16)
    assert "# Samples a second" in (old / "params.yaml").read_text()
    assert parse_yaml(old / "params.yaml", "")["transfer"] == {"datasets": {}, "head": "mlp", "seed": 0}
    for name in (".dvcignore", ".gitignore", ".dvc/config"):
        lines = [line for line in (ROOT / name).read_text().splitlines() if not line.startswith("#")]
        assert set(lines) <= set((old / name).read_text().splitlines())

    output = shell("dvc", "repro", cwd=old)
    assert f"Decoding {18 if release == FIRST else 0} of 18" in output and "Training on" not in output
    assert all(run[name] == (old / "runs/pretrain" / name).read_bytes() for name in run if "/" not in name)
    assert metrics.items() <= read_json(old / "results/metrics.json").items()
    assert not (old / "data/build/crops.bin").exists()
    (old / "studies/mine/table-final.tex").write_text("mine")
    shell("objectplay", "study", "mine", cwd=old)
    assert "Using that run" in next(old.glob("studies/mine/runs/*/log.txt")).read_text()
    assert (old / "studies/mine/table-final.tex").exists()
    edit(old, {"pairs.gap": "any"})
    assert "Using that run" in shell("dvc", "repro", "pretrain", cwd=old)


def test_an_upgrade_without_the_videos(old):
    shutil.rmtree(old / "videos")
    shell("objectplay", "upgrade", cwd=old)
    output = shell("dvc", "repro", "pretrain", cwd=old)
    assert "Using that run" in output and "stage extract" not in output


@pytest.mark.parametrize("scanned", [False, True])
def test_an_upgrade_does_not_vouch_for_shards_of_other_videos(old, code, scanned, monkeypatch):
    shutil.copytree(old / "videos", old / "others")
    make_clip(old / "others/bar/bar1a.mp4", 25, fps=6)
    edit(old, {"profiles.toybox.videos": "others"})
    if scanned:
        with monkeypatch.context() as patch:
            patch.setitem(support.ENVIRONMENT, "PYTHONPATH", str(code))
            repro(old, "scan")
    shutil.rmtree(old / "others")
    shell("objectplay", "upgrade", cwd=old)
    assert "where the videos are" in shell("objectplay", "study", "mine", cwd=old, fails=True)


def test_in_a_clone_the_reports_are_adopted_whatever_their_dates(old):
    for number, path in enumerate(sorted(old.glob("studies/mine/*.*"))):
        os.utime(path, (number, 100 * number))
    shell("objectplay", "upgrade", cwd=old)
    recorded = read_json(old / "studies/mine/.objectplay-report.json")
    assert set(recorded) == {path.name for path in old.glob("studies/mine/[rt]*.*")}


def test_a_clone_is_told_to_fetch_its_results_first(old):
    shutil.rmtree(old / "data/shards")
    assert "dvc pull" in shell("objectplay", "upgrade", cwd=old, fails=True)
    assert not shell("git", "diff", cwd=old)


def test_a_checkout_whose_dvc_yaml_came_with_git_is_stopped_too(old):
    shutil.copy(ROOT / "dvc.yaml", old)
    edit(old, {"crops.rates": [1, 3]})
    assert "dvc.lock is from an earlier" in shell("dvc", "repro", cwd=old, fails=True)


def test_its_shards_and_runs_open_whole(old, run, tmp_path):
    cli("evaluate", old / "data/shards", "--run", old / "runs/pretrain", "--out", "scored")
    assert (
        read_json(old / "results/metrics.json").items() <= read_json(tmp_path / "scored/metrics.json").items()
    )
    cli("pretrain", old / "data/shards", "--out", old / "p", S=["epochs=3"])
    assert (old / "p/encoder.pt").read_bytes() == (run / "encoder.pt").read_bytes()


def test_what_its_commands_wrote_is_adopted_unless_it_has_been_edited(old, shards, run):
    card, edited = old / "s/1fps/README.md", old / "r/predictions.csv"
    original = card.read_text()
    for path in (card, edited):
        path.write_text(path.read_text() + "mine\n")
    commands = [("build", old / "videos", "--boxes", old / "boxes.csv", "--out", old / "s")]
    commands += [("evaluate", shards, "--run", run, "--out", old / "r")]
    for command, path in zip(commands, (card, edited), strict=True):
        with pytest.raises(UserError, match=f"{path.name} is in the way"):
            cli(*command)
        assert path.read_text().endswith("mine\n")
        card.write_text(original) if path == card else path.unlink()
        cli(*command)
    assert tree(old / "s") == tree(shards) and not any((old / "r").glob("report*"))
