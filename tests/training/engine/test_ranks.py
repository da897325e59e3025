"""Several ranks on CPUs, over loopback. Run as a script, this file is what each rank does."""

import sys
from pathlib import Path

import psutil
import pytest
import torch

from objectplay.core.errors import UserError
from objectplay.training.engine import acceleration, ranks
from objectplay.training.hardware import Hardware
from tests.support import (
    ROOT,
    cli,
    epochs_in,
    overrides,
    read_json,
    shell,
    start,
    trainer_on,
    wait_until,
)

CPU = Hardware(torch.device("cpu"), torch.float32)
CASES = ["train.method=simclr", "train.false_negatives=ignore", "train.method=supervised"]
CASES += ["train.method=byol", "train.method=vicreg"]


def loss_and_gradients(shards, group):
    found = {}
    for case in CASES:
        trainer = trainer_on(shards, case, ranks=group)
        trainer.method.eval()
        views = torch.randn(16, 3, 32, 32, generator=torch.manual_seed(1))
        loss = trainer.backward(views[group.local_slice(16)], torch.arange(16) // 2 % 3)[0]
        found[case] = [
            loss,
            *(weights.grad for weights in trainer.method.parameters() if weights.requires_grad),
        ]
    return found


def test_two_ranks_find_the_loss_and_gradients_of_one_process(shards, tmp_path):
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    shell(
        "torchrun",
        "--nproc-per-node=2",
        *loopback,
        "-m",
        "tests.training.engine.test_ranks",
        shards,
        tmp_path,
        cwd=ROOT,
    )
    alone = loss_and_gradients(shards, ranks.Ranks())
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, atol=1e-5, rtol=1e-3)


def test_devices_trains_with_one_shard_and_survives_a_kill(own_source, tmp_path):
    lines = (tmp_path / "boxes.csv").read_text().splitlines()
    (tmp_path / "boxes.csv").write_text("\n".join(lines[:4]))
    cli("build", "videos", "--boxes", "boxes.csv", "--out", "shards")
    changes = overrides(
        "devices=2",
        "pairs.fps=3",
        "train.batch_size=4",
        "epochs=6",
        "train.optimiser=adamw",
        "train.lr=0.001",
        "train.method=byol",
    )
    command = ["objectplay", "pretrain", "shards", "--out", "run", *changes]
    process = start(*command, real=True)
    wait_until(lambda: epochs_in(tmp_path / "run/history.csv") >= 1, process)
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.communicate(timeout=60)  # returns when the ranks, which share its output, have gone too
    assert len(workers) == 2
    assert shell(*command).count("Continuing after epoch") == 1
    about = read_json(tmp_path / "run/run.json")
    assert (about["hardware"]["ranks"], about["train_steps"]) == (2, 24)


def test_synchronising_batch_norm_keeps_what_a_timm_model_computes():
    import timm

    network, images = timm.create_model("test_efficientnet").eval(), torch.randn(2, 3, 32, 32)
    before = network(images)
    converted = ranks.synchronise_batch_norm(network)
    assert any(isinstance(module, torch.nn.SyncBatchNorm) for module in converted.modules())
    assert torch.equal(converted(images), before)


def test_the_global_batch_must_divide_among_the_ranks(shards):
    with pytest.raises(UserError, match="16 must divide among 3"):
        trainer_on(shards, ranks=ranks.Ranks(0, 3))


def test_every_view_of_every_epoch_and_rank_has_its_own_augmentation(shards):
    trainer, hues = trainer_on(shards), []
    trainer.augmenter.apply = lambda images, window, weights, hue, *rest: hues.extend(hue[hue != 0].tolist())
    trainer.backward = lambda views, labels: 0
    for epoch, rank in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        trainer._ranks = ranks.Ranks(rank, 2)
        trainer.epoch(epoch, lambda: None)
    assert len(set(hues)) == len(hues) > 0.7 * 2 * 128


def test_a_failing_rank_ends_the_job_and_does_not_wait_for_the_others(monkeypatch):
    """With NCCL, destroy_process_group waits for the ranks that are in a collective."""
    calls = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for name in ("init_process_group", "get_rank", "get_world_size", "destroy_process_group"):
        monkeypatch.setattr(ranks.dist, name, lambda *given, name=name: calls.append(name))
    with pytest.raises(ZeroDivisionError), ranks.process_group(CPU):
        raise ZeroDivisionError
    assert "destroy_process_group" not in calls
    with ranks.process_group(CPU):
        pass
    assert calls[-1] == "destroy_process_group"


@pytest.mark.parametrize(("count", "compiled"), [(1, ["augmentation", "network"]), (2, ["augmentation"])])
def test_several_ranks_compile_the_augmentation_alone(shards, monkeypatch, count, compiled):
    trainer, found = trainer_on(shards), []
    trainer._ranks = ranks.Ranks(0, count)
    monkeypatch.setattr(acceleration, "compiler_works", lambda device: True)
    trainer.augmenter.compile = lambda: found.append("augmentation")
    trainer.method.compile = lambda **options: found.append("network")
    trainer.compile()
    assert found == compiled


if __name__ == "__main__":
    with ranks.process_group(CPU) as group:
        torch.save(loss_and_gradients(Path(sys.argv[1]), group), Path(sys.argv[2], f"{group.rank}.pt"))
