import csv
import shutil
from pathlib import Path

import pytest
import torch
from torchvision.models import resnet18

from objectplay.cli import app
from objectplay.core.errors import UserError
from objectplay.training.data.shards import Samples
from objectplay.training.data.subset import validation_objects
from objectplay.training.engine import pretrain
from objectplay.training.engine.monitor import Monitor
from tests.support import cli, epochs_in, overrides, read_json, start, wait_until

pytestmark = pytest.mark.usefixtures("one_thread")


def same_weights(*runs):
    first, second = (torch.load(run / "encoder.pt", weights_only=True) for run in runs)
    return all(torch.equal(first[name], second[name]) for name in first)


def test_what_a_run_holds(run):
    missing, unexpected = resnet18().load_state_dict(
        torch.load(run / "encoder.pt", weights_only=True), strict=False
    )
    assert (missing, unexpected) == (["fc.weight", "fc.bias"], [])
    about = read_json(run / "run.json")
    assert (about["train_images"], about["train_steps"], about["image_size"]) == (60, 12, 32)
    history = list(csv.DictReader((run / "history.csv").read_text().splitlines()))
    assert [row["epoch"] for row in history] == ["1", "2", "3"]
    assert all(0 < float(row["spread"]) <= 1 and 0 < float(row["loss"]) < 6 for row in history)
    assert not list(run.parent.glob(".run.scratch/**/*.safetensors"))


@pytest.mark.parametrize("change", ["train.method=simclr", "train.method=supervised", "validate=true"])
def test_only_training_objects_are_read(shards, tmp_path, monkeypatch, change):
    seen, jpeg = set(), Samples.jpeg
    monkeypatch.setattr(Samples, "jpeg", lambda self, n: seen.add(self["object"][n][-1]) or jpeg(self, n))
    monkeypatch.setattr(Monitor, "is_due", lambda *_: False)  # it has a test of its own
    cli("pretrain", shards, "--out", "run", S=[change])
    assert seen == ({"1"} if "validate" in change else {"1", "2"})


def test_killed_and_rerun_gives_the_weights_of_an_unbroken_run(shards, run, tmp_path, capsys):
    settings = ["profiles.toybox.epochs=3"]
    process = start("objectplay", "pretrain", shards, "--out", "run", *overrides(*settings))
    wait_until(lambda: epochs_in(tmp_path / "run/history.csv") >= 1, process)
    process.kill()
    process.communicate()
    assert not (tmp_path / "run/encoder.pt").exists()
    cli("pretrain", shards, "--out", "run", S=settings)
    assert "Continuing after epoch" in capsys.readouterr().err
    assert same_weights(run, tmp_path / "run") and epochs_in(tmp_path / "run/history.csv") == 3


@pytest.mark.parametrize("change", ["setting", "shards", "damage"])
def test_a_checkpoint_is_not_resumed_by_another_run(
    own_source, shards, run, tmp_path, monkeypatch, capsys, change
):
    save, settings = pretrain.save_checkpoint, ["profiles.toybox.epochs=3"]
    cli("build", "videos", "--boxes", "boxes.csv", "--out", "other", S=["crops.quality=50"])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(pretrain, "save_checkpoint", lambda *arguments: (save(*arguments), 1 / 0))
        gap = ["pairs.gap=1"] if change == "setting" else []
        cli("pretrain", "other" if change == "shards" else shards, "--out", "run", S=settings + gap)
    if change == "damage":
        (saved,) = tmp_path.glob(".run.scratch/cache/runs/*")
        saved.write_bytes(saved.read_bytes()[:-4] + b"flaw")
    cli("pretrain", shards, "--out", "run", S=settings)
    assert "afresh" in capsys.readouterr().err and same_weights(run, tmp_path / "run")


def test_fewer_images_than_a_batch_and_anchors_without_partners(shards, tmp_path):
    cli("pretrain", shards, "--out", "run", S=["train.batch_size=128", "pairs.gap=4", "pairs.mode=fixed"])
    about = read_json(tmp_path / "run/run.json")
    assert (about["train_steps"], about["batch_size"], about["unpaired_share"]) == (1, 60, 0.6)


def test_ignoring_false_negatives_lowers_the_loss(shards, tmp_path):
    losses = []
    for choice in ("keep", "ignore"):
        changes = ["train.batch_size=60", "pairs.positive=class", f"train.false_negatives={choice}"]
        cli("pretrain", shards, "--out", choice, S=changes)
        losses.append(float((tmp_path / choice / "history.csv").read_text().split()[1].split(",")[1]))
    assert losses[0] - losses[1] == pytest.approx(0.4, abs=0.2)  # near log(119 / 81)


def test_a_loss_that_is_not_finite_stops_the_run(shards, tmp_path):
    with pytest.raises(UserError, match="not finite"):
        cli("pretrain", shards, "--out", "run", S=["train.lr=1e30"])
    assert not (tmp_path / "run/encoder.pt").exists()


@pytest.mark.parametrize("name", ["train-000003.tar", "test-000000.tar", "samples.parquet", "index.json"])
@pytest.mark.parametrize("harm", ["missing", "changed"])
def test_a_damaged_or_missing_shard_is_named(shards, tmp_path, name, harm):
    path = shutil.copytree(shards, tmp_path / "copy") / "1fps" / name
    content = path.read_bytes()
    path.unlink() if harm == "missing" else path.write_bytes(content[:700] + b"\0\1" + content[702:])
    with pytest.raises(UserError, match=name):
        cli("pretrain", "copy", "--out", "run")


def test_toyboxs_validation_objects_are_28_to_30():
    objects = [f"cat_{number:02}" for number in range(1, 31) if number not in (4, 9, 15)]
    tracks = [*zip(objects, objects, strict=True), ("cup_10", "a"), ("cup_9", "b"), ("one_1", "c")]
    assert validation_objects(samples_of(tracks)) == {"cat_28", "cat_29", "cat_30", "cup_10"}


def test_objects_that_share_a_video_are_held_out_together():
    tracks = [("a_1", "x"), ("b_2", "x"), ("a_2", "y"), ("b_1", "y"), ("c_1", "z"), ("c_2", "z")]
    assert validation_objects(samples_of(tracks)) == {"a_1", "b_2"}


def samples_of(tracks):
    objects, videos = zip(*tracks, strict=True)
    columns = {"class": [name.partition("_")[0] for name in objects], "object": objects, "video": videos}
    return type("Samples", (dict,), {"video_contents": lambda self: {}})(columns)


def test_the_rate_whose_folder_is_named_is_used_or_refused(shards, run, capsys):
    app(["pairs", str(shards / "3fps")], standalone_mode=False)
    assert len(capsys.readouterr().out.split()) == 1 + 156
    app(
        ["pretrain", str(shards / "3fps"), "--out=run", "-Sepochs=0", "-Simage_size=32"],
        standalone_mode=False,
    )
    assert read_json(Path("run/run.json"))["train_images"] == 156
    for command in (["pretrain"], ["evaluate", "--run", run]):
        with pytest.raises(UserError, match="holds the shards of 3 fps, not 1"):
            cli(*command, shards / "3fps", "--out", "other", S=["pairs.fps=1"])
