import subprocess
import sys

import pytest

from objectplay import params
from objectplay.cli import app
from objectplay.core.errors import UserError
from tests.support import overrides, shell, small


def test_as_people_type_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    text = """\ufeffprofile: mine
profiles:
  mine: {videos: ~/videos, boxes: boxes.csv, exclude: , image_size: 64.0, epochs: "3"}
crops: {rates: [3.0, 1, 3]}
pairs: {positive: Transform, fps: 3.0, gap: 2.0, mode: Fixed}
train: {weight_decay: 1e-6}
transfer: {datasets: }
validate: yes
"""
    (tmp_path / "params.yaml").write_bytes(text.replace("\n", "\r\n").encode())
    found = params.load(["params.yaml:train.lr=1e-06"])
    assert (found.data.videos, list(map(str, found.data.boxes))) == (tmp_path / "videos", ["boxes.csv"])
    assert (found.crops.rates, found.pairs.gap_steps, found.pairs.mode) == ([1, 3], 6, "fixed")
    assert found.train.weight_decay == found.train.lr == 1e-6 and found.validation and found.data.epochs == 3


def test_epochs_and_image_size_may_be_given_bare():
    found = params.load(["epochs=6", "image_size=48", "profile=demo"])
    assert (found.profile, found.data.epochs, found.data.image_size) == ("demo", 6, 48)


@pytest.mark.parametrize("change", ["train.backbone=vit", "workers=2", "machine.size=x"])
def test_no_key_is_suggested_unless_it_is_close(change):
    with pytest.raises(UserError) as error:
        small(change)
    assert "Did you mean" not in str(error.value)


def test_preview_says_what_to_give(own_source):
    with pytest.raises(UserError, match="--boxes"):
        app(["preview", "--videos", "videos", "--video", "dot1a.mp4"], standalone_mode=False)


def test_without_a_file_the_profile_is_toybox():
    assert params.load().profile == "toybox"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["pairs.gapp=2"], "unknown key gapp. Did you mean gap"),
        (["pair.gap=2"], "Did you mean pairs"),
        (["valdate=true"], "Did you mean validate"),
        (["profile=toybx"], "Did you mean toybox"),
        (["pairs.fps=3", "pairs.gap=0.5"], "0.33 or 0.67"),
        (["pairs.positive=object", "pairs.gap=2"], "needs positive: transform"),
        (["pairs.gap=-1"], "pairs.gap.*number of seconds"),
        (["pairs.gap=2s"], "pairs.gap.*number of seconds"),
        (["pairs.gap=.nan"], "pairs.gap"),
        (["pairs.gap="], "pairs.gap"),
        (["pairs.mode=fix"], "pairs.mode.*'fixed' or 'range'"),
        (["crops.rates=[1.5]"], "crops.rates"),
        (["crops.rates=[100000]"], "crops.rates.*240"),
        (["devices=3"], "divide among 3"),
        (["train.temperature=0"], "train.temperature"),
        (["transfer.datasets={'a; rm': x}"], "transfer.datasets"),
        (["profiles.demo.epochs=1"], "would have no effect, as the profile in use is toybox"),
        (["profiles.toybox.videos=2024"], "videos.*in quotes"),
        (["pairs.gap"], "key=value"),
        (["pairs.gap=["], "not valid YAML"),
    ],
)
def test_a_mistake_names_its_key(changes, message):
    with pytest.raises(UserError, match=message):
        small(*changes)


def test_a_mistake_ends_the_command_without_a_traceback(tmp_path):
    assert "holds no shards" in shell("objectplay", "pairs", "nowhere", fails=True)
    (tmp_path / "params.yaml").write_text("pairs:\n  gap: 1\n  gap: 2\n")
    assert "params.yaml is not valid YAML" in shell("objectplay", "pairs", "nowhere", fails=True)


def without(modules, *arguments):
    """Run a command as if these modules were not installed."""
    code = f"import sys; sys.modules.update(dict.fromkeys({modules.split()})); import objectplay.__main__"
    command = [sys.executable, "-c", code, *map(str, arguments), *overrides()]
    return subprocess.run(command, capture_output=True, text=True)


def test_shards_need_no_torch_and_training_says_what_to_install(own_source):
    for command in ("build videos --boxes boxes.csv --out s", "pairs s", "preview s --video dot1a.mp4"):
        assert without("torch torchvision PIL matplotlib", *command.split()).returncode == 0
    assert "[train]" in without("torch", "pretrain", "s", "--out", "run").stderr


def test_training_needs_no_dvc_or_video_library(shards):
    for command in (["pretrain", shards, "--out", "run"], ["evaluate", shards, "--run", "run", "--out", "r"]):
        done = without("dvc av ffmpeg imageio_ffmpeg webdataset", *command)
        assert done.returncode == 0, done.stderr


def test_names_that_yaml_takes_for_numbers_and_dates(tmp_path):
    text = (
        "profile: 2024\nprofiles: {2024: {videos: 2024-05-17, boxes: auto, exclude: 2024-05-18, epochs: 1}}"
    )
    (tmp_path / "params.yaml").write_text(text)
    found = params.load(["image_size=32", "recipe=tuned"])
    assert (str(found.data.videos), found.data.exclude) == ("2024-05-17", ["2024-05-18"])
    assert found.train.optimiser == "muon"
