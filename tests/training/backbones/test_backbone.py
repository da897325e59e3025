"""Other backbones, and starting from weights. A hub that cannot be reached is played by a patch."""

import shutil

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file

from objectplay.core.errors import UserError
from objectplay.training.backbones.architecture import choose_architecture
from objectplay.training.data.images import shard_reader
from objectplay.training.data.shards import Shards
from objectplay.training.evaluation.encoder import Encoder
from tests.support import ROOT, build, cli, read_json, snippets, trainer_on

pytestmark = pytest.mark.usefixtures("one_thread")


def weights_of(run):
    return torch.load(run / "encoder.pt", weights_only=True)


@pytest.mark.parametrize(
    ("name", "size", "mean", "arguments"),
    [
        ("resnet10t", 32, 0.485, {}),
        ("test_vit", 160, 0.5, {}),
        ("vit_small_patch14_dinov2", 224, 0.485, {"img_size": 224}),
        ("inception_v3", 299, 0.5, {}),  # it takes other sizes, but not one so small
    ],
)
def test_the_size_and_the_normalisation_come_from_the_model(name, size, mean, arguments):
    found = choose_architecture(name, 32)
    assert (found.image_size, found.mean[0], found.arguments) == (size, mean, arguments)


@pytest.mark.parametrize("name", ["test_convnext", "test_vit"])
def test_a_timm_encoder_trains_is_scored_and_loads_in_timm_alone(shards, tmp_path, name):
    run, tested = tmp_path / "runs/pretrain", Shards(shards, 1).samples("test")
    cli("pretrain", shards, "--out", run, S=[f"model.backbone={name}", "recipe=tuned"])
    cli("evaluate", shards, "--run", run, "--out", "results")
    assert read_json(tmp_path / "results/metrics.json")["n_test"] == 30
    (tmp_path / "toy.jpg").write_bytes(tested.jpeg(0))
    found = {}
    exec(snippets(ROOT / "docs/recipes.md")[0], found)
    size, about = found["run"]["image_size"], found["run"]
    pixels = np.asarray(Image.open("toy.jpg").resize((size, size), Image.Resampling.BILINEAR)) / 255
    with torch.no_grad():
        image = torch.tensor((pixels - about["mean"]) / about["std"]).float().permute(2, 0, 1)
        theirs = found["encoder"].eval()(image[None])
    ours = Encoder(run).features(shard_reader(tested, size), np.arange(1))
    assert (ours - theirs).norm() < 0.03 * theirs.norm()


@pytest.mark.parametrize("recipe", ["paper", "tuned"])
def test_no_epochs_from_a_run_or_a_safetensors_file_keep_the_weights(shards, run, tmp_path, recipe):
    (tmp_path / "file").mkdir()
    save_file(published := timm.create_model("resnet18").state_dict(), "file/model.safetensors")
    for folder, expected in ((run, weights_of(run)), ("file", published)):
        cli(
            "pretrain", shards, "--out", "same", S=[f"model.weights={folder}", "epochs=0", f"recipe={recipe}"]
        )
        kept = weights_of(tmp_path / "same")
        assert len(kept) == 120 and all(torch.equal(kept[name], expected[name]) for name in kept)


def test_fine_tuning_moves_the_weights_and_not_the_statistics(shards, run, tmp_path):
    cli("pretrain", shards, "--out", "tuned", S=[f"model.weights={run}", "train.lr=0.1"])
    before, after = weights_of(run), weights_of(tmp_path / "tuned")
    assert torch.equal(before["bn1.running_mean"], after["bn1.running_mean"])
    assert (
        0 < (after["conv1.weight"] - before["conv1.weight"]).norm() < 0.0301 * before["conv1.weight"].norm()
    )


def test_distillations_targets_are_each_tracks_mean_feature_at_the_size_of_the_start(shards, run):
    trainer = trainer_on(shards, f"model.weights={run}", "image_size=16")
    samples = Shards(shards, 1).samples("train")
    features = Encoder(run).features(shard_reader(samples, 32), np.arange(len(samples)))
    directions = F.normalize(features - features.mean(0), dim=1)
    expected = torch.stack([directions[samples["video"] == name].mean(0) for name in samples.names("video")])
    labels = torch.arange(12).repeat_interleave(2)
    at_target, far = (torch.cat([torch.ones(24, 512), sign * expected[labels]], dim=1) for sign in (1, -1))
    near, away = (
        trainer._network.loss(outputs, labels).value - 0.03 * np.log(23) for outputs in (at_target, far)
    )
    assert [near, away] == pytest.approx([0, 2 * 0.97], abs=0.04)


def test_a_run_inherits_the_objects_that_its_start_has_seen(own_source, shards, run, tmp_path, capsys):
    """The new shards test on the first run's training videos, under other names. Two runs lie between."""
    text = (tmp_path / "boxes.csv").read_text()
    swapped = text.replace("train", "was").replace("test", "train").replace("was", "test")
    for name in ("bar", "dot", "ring"):
        (tmp_path / "videos" / name).rename(tmp_path / "videos" / name.upper())
        swapped = swapped.replace(f"{name}/", f"{name.upper()}/").replace(f",{name},", f",{name}s,")
    (tmp_path / "boxes.csv").write_text(swapped)
    other = build(tmp_path)
    cli("pretrain", shards, "--out", "second", S=[f"model.weights={run}", "epochs=0"])
    cli("pretrain", shards, "--out", "third", S=["model.weights=second", "epochs=0"])
    seen = r"trained on objects that it would now be scored on: bars_1, bars_2"
    with pytest.raises(UserError, match=seen):
        cli("evaluate", other, "--run", "third", "--out", "results")
    save_file(weights_of(run), "third/model.safetensors")
    with pytest.raises(UserError, match=f"model.weights: third was {seen}.*other weights"):
        cli("pretrain", other, "--out", "fourth", S=["model.weights=third"])
    assert not (tmp_path / "fourth").exists()
    cli("pretrain", shards, "--out", "untrained", S=["epochs=0"])
    cli("evaluate", other, "--run", "untrained", "--out", "results")
    assert "nothing is trained" in (said := capsys.readouterr().err) and "Training on" not in said


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["model.backbone=resnet81"], "no model resnet81. Did you mean"),
        (["model.backbone=resnet50.nothing"], r"no resnet50\.nothing.*resnet50\.a1_in1k"),
        (["model.weights=nowhere"], "nowhere holds neither"),
        (["model.weights=copy", "model.backbone=resnet34"], "holds a resnet18.*does not fit"),
        (["model.weights=damaged"], r"encoder\.pt is damaged"),
        (["model.weights=file"], "does not fit resnet18"),
        (["model.weights=pretrained"], "cannot be downloaded.*model.safetensors"),
        (["model.weights=pretrained", "model.backbone=resnet200"], "no pretrained weights"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_before_any_work(run, tmp_path, monkeypatch, changes, message):
    def unreachable(*given, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)
    for name in ("copy", "damaged"):
        shutil.copytree(run, name)
    (tmp_path / "damaged/encoder.pt").write_bytes(b"cut")
    (tmp_path / "file").mkdir()
    save_file({"conv1.weight": torch.zeros(3)}, "file/model.safetensors")
    with pytest.raises(UserError, match=message):
        cli("pretrain", "no-shards", "--out", "run", S=changes)
    assert not (tmp_path / "run").exists()
