from collections import Counter
from pathlib import Path

import pytest

from objectplay.core.errors import UserError
from objectplay.core.files import read_csv
from objectplay.training.data.batches import Batches
from objectplay.training.data.shards import Shards
from tests.support import HEADER, build, cli, read_json, small


def videos(shards, *changes):
    samples = Batches(Shards(shards, 1), small(*changes).pretraining).samples
    return set(zip(samples["class"], samples["object"], samples["video"], strict=True))


def test_subsets_are_seeded_and_nested(shards):
    drawn = set()
    for seed in range(6):
        objects, takes = "subset.objects_per_class=1", "subset.videos_per_object=1"
        few, short, both = (
            videos(shards, f"train.seed={seed}", *keys) for keys in ([objects], [takes], [objects, takes])
        )
        assert both == few & short and both == videos(
            shards, "train.seed=99", f"subset.seed={seed}", objects, takes
        )
        assert [len(part) for part in (few, short, both)] == [6, 6, 3]
        assert set(Counter(name for name, *_ in both).values()) == {1}
        drawn.add(frozenset(both))
    assert len(drawn) > 3


def test_kinds_of_motion_from_a_box_table(own_source):
    rows = [
        [*row.values(), "spin" if "a.mp4" in row["video"] else "tilt"] for row in read_csv(Path("boxes.csv"))
    ]
    shards = build(own_source, rows, f"{HEADER},split,Motion")
    assert {video[-5] for *_, video in videos(shards, "subset.motions=tilt")} == {"b"}
    assert videos(shards, "subset.motions=[tilt, spin]") == videos(shards)
    with pytest.raises(UserError, match=r"the motion roll\. They have spin, tilt"):
        videos(shards, "subset.motions=roll")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("objects_per_class=3", "no class has more than 2"),
        ("videos_per_object=0", "from 1"),
        ("motions=[]", "a list"),
    ],
)
def test_a_subset_that_cannot_be_had(shards, change, message):
    with pytest.raises(UserError, match=message):
        videos(shards, f"subset.{change}")


def test_the_probe_has_only_the_subsets_labels_and_the_whole_test_set(shards):
    cli("pretrain", shards, "--out", "run", S=["subset.objects_per_class=1"])
    cli("evaluate", shards, "--run", "run", "--out", "results", S=["evaluate.label_fraction=1"])
    metrics = read_json(Path("results/metrics.json"))
    assert (
        metrics["n_labels"],
        metrics["n_test"],
        len(read_json(Path("run/run.json"))["train_objects"]),
    ) == (30, 30, 3)
