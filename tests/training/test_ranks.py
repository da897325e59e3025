"""Several ranks on CPUs, over loopback. Run as a script, this file is what each rank does."""

import sys
from pathlib import Path

import psutil
import pytest
import torch

from common.errors import UserError
from tests.support import ROOT, cli, epochs_in, overrides, read_json, shell, small, start, wait_until
from training import ranks
from training.hardware import Hardware
from training.plan import Plan
from training.trainer import Trainer

CPU = Hardware(torch.device("cpu"), torch.float32)
CASES = ["train.method=simclr", "train.false_negatives=ignore", "train.method=supervised"]


def loss_and_gradients(shards, group):
    found = {}
    for case in CASES:
        settings = small(case).pretraining
        trainer = Trainer(Plan(shards, settings, ranks=group.count), CPU, group)
        trainer.network.eval()
        views = torch.randn(16, 3, 32, 32, generator=torch.manual_seed(1))
        loss = trainer.backward(views[group.share(16)], torch.arange(16) // 2 % 3)[0]
        found[case] = [loss, *(weights.grad for weights in trainer.network.parameters())]
    return found


def test_two_ranks_find_the_loss_and_gradients_of_one_process(shards, tmp_path):
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    shell(
        "torchrun",
        "--nproc-per-node=2",
        *loopback,
        "-m",
        "tests.training.test_ranks",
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
    changes = overrides("devices=2", "pairs.fps=3", "train.batch_size=4", "profiles.toybox.epochs=6")
    command = ["objectplay", "pretrain", "shards", "--out", "run", *changes]
    process = start(*command)
    wait_until(lambda: epochs_in(tmp_path / "run/history.csv") >= 1, process)
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.communicate(timeout=60)  # returns when the ranks, which share its output, have gone too
    assert len(workers) == 2
    assert shell(*command).count("Continuing after epoch") == 1
    about = read_json(tmp_path / "run/run.json")
    assert (about["hardware"]["ranks"], about["train_steps"]) == (2, 24)


def test_the_global_batch_must_divide_among_the_ranks(shards):
    with pytest.raises(UserError, match="16 must divide among 3"):
        Plan(shards, small().pretraining, ranks=3)


def test_every_view_of_every_epoch_and_rank_has_its_own_augmentation(shards):
    trainer, hues = Trainer(Plan(shards, small().pretraining), CPU, ranks.Ranks()), []
    trainer.augmenter = lambda images, draws: hues.extend(draws.factors[:, 3][draws.factors[:, 3] != 0])
    trainer.backward = lambda views, labels: 0
    for epoch, rank in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        trainer.ranks = ranks.Ranks(rank, 2)
        trainer.epoch(epoch, lambda: None)
    assert len(set(hues)) == len(hues) > 0.7 * 2 * 128


if __name__ == "__main__":
    with ranks.join(CPU) as group:
        torch.save(loss_and_gradients(Path(sys.argv[1]), group), Path(sys.argv[2], f"{group.rank}.pt"))
