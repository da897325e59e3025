"""The nearest-neighbour accuracy that is watched during a run."""

from pathlib import Path

import pytest

from objectplay.core.files import read_csv
from objectplay.training.data.shards import Samples
from objectplay.training.engine.monitor import Monitor
from tests.support import cli, read_json


@pytest.mark.parametrize("changes", [[], ["recipe=tuned", "train.method=byol", "train.frozen_norm=true"]])
def test_it_changes_no_weight_and_reads_no_test_image(shards, monkeypatch, changes, one_thread):
    read, splits = Samples.jpeg, set()
    monkeypatch.setattr(Samples, "jpeg", lambda self, n: splits.add(self.row(n)["split"]) or read(self, n))
    for name, due in (("watched", True), ("unwatched", False)):
        monkeypatch.setattr(Monitor, "is_due", lambda self, epoch, due=due: due)
        cli("pretrain", shards, "--out", name, S=["epochs=2", *changes])
        assert [bool(row["knn_top1"]) for row in read_csv(Path(name, "history.csv"))] == [due] * 2
    assert Path("watched/encoder.pt").read_bytes() == Path("unwatched/encoder.pt").read_bytes()
    assert splits == {"train"}


def test_with_validate_it_ends_at_evaluates_knn(shards):
    cli("pretrain", shards, "--out", "run", S=["validate=true", "epochs=2"])
    cli("evaluate", shards, "--run", "run", "--out", "results")
    last = read_csv(Path("run/history.csv"))[-1]
    assert float(last["knn_top1"]) == pytest.approx(
        read_json(Path("results/metrics.json"))["knn_top1"], abs=3.4
    )
    assert float(last["lr"]) == pytest.approx(0.08 * (1 + -0.5) / 2)  # step 3 of 4, after one of warm-up
