import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from objectplay.core.errors import UserError
from objectplay.training.data.pairing import find_partners
from objectplay.training.settings import Pairs
from tests.support import cli, read_samples

videos = st.lists(st.sets(st.integers(0, 12), min_size=1), min_size=1, max_size=4)


@given(videos, st.integers(0, 14), st.sampled_from(["fixed", "range"]))
def test_pairs_obey_their_gap_for_any_pattern_of_holes(videos, gap, mode):
    images = [(video, step) for video, steps in enumerate(videos) for step in steps]
    gaps = {gap} if mode == "fixed" or gap == 0 else set(range(1, gap + 1))
    numbered = list(enumerate(images))
    allowed = {(a, b) for a, (v, s) in numbered for b, (w, t) in numbered if v == w and abs(s - t) in gaps}
    arguments = (*np.array(images).T, Pairs(positive="transform", fps=1, gap=gap, mode=mode))
    if not allowed:
        largest = max(max(steps) - min(steps) for steps in videos)
        with pytest.raises(UserError, match=f"largest usable gap is {largest}"):
            find_partners(*arguments)
        return
    partners, drawn = find_partners(*arguments), set()
    for seed in range(250):
        anchors, positives = partners.draw(np.random.default_rng(seed))
        assert len(anchors) == len(images) and set(anchors.tolist()) == {a for a, _ in allowed}
        drawn.update(zip(anchors.tolist(), positives.tolist(), strict=True))
    assert drawn == allowed


def pairs_of(shards, capsys, *changes, epoch=0):
    cli("pairs", shards, "--epoch", epoch, S=["pairs.fps=3", *changes])
    samples = {sample["key"]: sample for sample in read_samples(shards / "3fps")}
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    return [(samples[row["anchor"]], samples[row["positive"]]) for row in rows]


@pytest.mark.parametrize(
    ("positive", "same", "may_differ"),
    [
        ("self", "key", None),
        ("transform", "video", "key"),
        ("object", "object", "video"),
        ("class", "class", "object"),
    ],
)
def test_no_pair_leaves_its_group_or_the_training_split(shards, capsys, positive, same, may_differ):
    pairs = pairs_of(shards, capsys, f"pairs.positive={positive}")
    assert len({anchor["key"] for anchor, _ in pairs}) == len(pairs) == 12 * 13
    assert all(a[same] == b[same] and a["split"] == b["split"] == "train" for a, b in pairs)
    if may_differ:
        assert all(a["key"] != b["key"] for a, b in pairs)
        assert any(a[may_differ] != b[may_differ] for a, b in pairs)


def test_a_gap_is_in_seconds_and_drawn_afresh_each_epoch(shards, capsys):
    changes = ["pairs.gap=0.67", "pairs.mode=fixed"]
    pairs = pairs_of(shards, capsys, *changes)
    assert {round(a["timestamp"] - b["timestamp"], 2) for a, b in pairs} == {-0.67, 0.67}
    assert pairs == pairs_of(shards, capsys, *changes) != pairs_of(shards, capsys, *changes, epoch=1)


def test_validation_objects_are_never_paired(shards, capsys):
    pairs = pairs_of(shards, capsys, "validate=true", "pairs.positive=class")
    assert {sample["object"] for pair in pairs for sample in pair} == {"bar_1", "dot_1", "ring_1"}
