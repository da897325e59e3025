"""What only a GPU can show. These need neither DVC, PyAV nor ffmpeg."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.stand_ins import write_shards
from objectplay.core.errors import UserError
from objectplay.training import hardware
from objectplay.training.data import augment
from objectplay.training.data.images import Images
from objectplay.training.settings import METHODS
from tests.support import ROOT, cli, overrides, read_json, small, trainer_on

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")]


IS_AVAILABLE, DEVICE_COUNT = torch.cuda.is_available, torch.cuda.device_count


@pytest.fixture(autouse=True)
def on_the_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", IS_AVAILABLE)
    monkeypatch.setattr(torch.cuda, "device_count", DEVICE_COUNT)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"), 1024)


def trainer_at(shards, precision, *changes):
    chosen = hardware.choose_hardware()
    device = hardware.Hardware(chosen.device, precision or chosen.precision)
    return trainer_on(shards, "epochs=4", *changes, hardware=device)


def weights_of(trainer):
    return torch.cat([weights.detach().flatten() for weights in trainer.method.parameters()])


@pytest.mark.parametrize("recipe", ["paper", "tuned"])
@pytest.mark.parametrize("compiled", [False, True])
def test_augmentation_equals_the_cpus(compiled, recipe):
    settings = small(f"recipe={recipe}").augment
    images = torch.randint(256, (64, 3, 64, 64), dtype=torch.uint8)
    draws = augment.draw(np.random.default_rng(0), 64, 64, settings)
    on_cpu, on_gpu = (
        augment.Augmenter(hardware.Hardware(torch.device(d), torch.float32), settings, [0.5] * 3, [0.25] * 3)
        for d in ("cpu", "cuda")
    )
    if compiled:
        on_gpu.compile()
    assert (on_gpu(images.cuda(), draws).cpu() - on_cpu(images, draws)).abs().max() < 1e-3


@pytest.mark.parametrize("keep", [0, 7, 20])
def test_decoding_ahead_gives_the_right_images(keep):
    random = np.random.default_rng(0)
    pixels, wanted = (
        random.integers(256, size=(20, 8, 8, 3), dtype=np.uint8),
        random.integers(20, size=(30, 6)),
    )
    batches = Images(pixels.__getitem__, 8, hardware.choose_hardware(), batch=6, keep=keep).batches(wanted)
    assert np.array_equal(torch.stack(list(batches)).permute(0, 1, 3, 4, 2).cpu(), pixels[wanted])


@pytest.mark.parametrize("changes", [[], *(["recipe=tuned", f"train.method={name}"] for name in METHODS)])
@pytest.mark.parametrize("precision", [torch.float16, None])
def test_the_loss_falls_and_no_step_waits_for_the_device(stand_ins, precision, changes):
    trainer = trainer_at(stand_ins, precision, *changes)
    first = trainer.epoch(0, lambda: None)
    modes = iter(["error"] * (1024 // 16 - 1) + ["default"])
    try:
        trainer.epoch(1, lambda: torch.cuda.set_sync_debug_mode(next(modes)))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.epoch(2, lambda: None).loss < first.loss


@pytest.mark.parametrize("others", [[], ["recipe=tuned", "train.method=byol"], ["train.method=vicreg"]])
@pytest.mark.parametrize("compiled", [False, True])
def test_the_replayed_and_the_compiled_step_train_as_the_plain_one_does(stand_ins, compiled, others):
    """In fp32 and at a low rate, so that rounding does not grow. The rate rises in every step."""
    moves, losses = [], []
    for plain in (True, False):
        changes = ["train.batch_size=128", "train.lr=1e-4", "train.warmup=0.5", *others]
        trainer = trainer_at(stand_ins, torch.float32, *changes)
        if plain:
            trainer._step = trainer.step
        elif compiled:
            trainer.compile()
        before = weights_of(trainer)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            losses.append(trainer.epoch(0, lambda: None).loss)
        moves.append(weights_of(trainer) - before)
    assert (trainer.method._compiled_call_impl is not None) == compiled
    assert losses[1] == pytest.approx(losses[0], abs=2e-3)
    assert (moves[1] - moves[0]).norm() < 0.1 * moves[0].norm()


def test_fine_tuning_another_backbone(stand_ins):
    changes = ["model.backbone=test_efficientnet", "recipe=tuned"]
    cli("pretrain", stand_ins, "--out", "start", S=changes)
    trainer = trainer_at(stand_ins, None, *changes, "model.weights=start")
    first, _, last = (trainer.epoch(epoch, lambda: None) for epoch in range(3))
    assert last.loss < first.loss


def test_without_a_c_compiler_one_line_says_so_and_training_goes_on(stand_ins, tmp_path):
    always = "from objectplay.training.engine import trainer; trainer.COMPILE_FROM_PIXELS = 0\n"
    always += "import objectplay.__main__"
    caches = {name: str(tmp_path / name) for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")}
    done = subprocess.run(
        [sys.executable, "-c", always, "pretrain", stand_ins, "--out", tmp_path / "run", *overrides()],
        env=os.environ | caches | {"CC": str(tmp_path / "no-compiler")},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and done.stderr.count("without torch.compile") == 1, done.stderr
    assert len(done.stderr.splitlines()) <= 4, done.stderr


def test_running_out_of_memory_names_the_setting(stand_ins):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((1 << 30) / torch.cuda.mem_get_info()[1])
    large = ["train.batch_size=512", "profiles.toybox.image_size=224"]
    try:
        with pytest.raises(UserError, match=r"train\.batch_size"):
            cli("pretrain", stand_ins, "--out", "run", S=large)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_pretrain_then_evaluate(stand_ins):
    cli(
        "pretrain",
        stand_ins,
        "--out",
        "run",
        S=["train.method=supervised", "train.lr=0.01", "profiles.toybox.epochs=3"],
    )
    cli("evaluate", stand_ins, "--run", "run", "--out", "results")
    assert read_json(Path("run/run.json"))["hardware"]["device"] != "CPU"
    assert read_json(Path("results/metrics.json"))["top1"] > 50
    assert not any(weights.is_cuda for weights in torch.load("run/encoder.pt").values())


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_two_gpus_with_synchronised_batch_norm_train_as_one_does(stand_ins):
    losses = []
    for devices in (1, 2):
        changes = overrides(f"devices={devices}", "train.lr=1e-6")
        subprocess.run(
            [sys.executable, "-m", "objectplay", "pretrain", stand_ins, "--out", "run", *changes], check=True
        )
        losses.append(float(Path("run/history.csv").read_text().split()[1].split(",")[1]))
    assert losses[0] == pytest.approx(losses[1], abs=0.01)
