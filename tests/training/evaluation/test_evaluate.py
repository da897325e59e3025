import csv
import json
import re
import shutil

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from objectplay.core.errors import UserError
from objectplay.training.data.images import shard_reader
from objectplay.training.data.index import rate_folders
from objectplay.training.data.shards import Shards
from objectplay.training.evaluation.encoder import Encoder
from objectplay.training.evaluation.probes import fit_linear_probe
from objectplay.training.evaluation.scores import labelled_subsets
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.evaluation.similarity import similarity_by_gap
from objectplay.training.knn import knn
from tests.support import build, cli, read_json, read_samples, tree


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def blobs(count):
    generator = torch.manual_seed(0)
    labels = torch.arange(count) % 5
    return 3 + torch.randn(count, 40, generator=generator) + 0.4 * torch.randn(5, 40)[labels], labels


def test_the_probe_agrees_with_scikit_learn():
    features, labels = blobs(600)
    probe = fit_linear_probe(features[:300].view(3, 100, 40), labels[:100], 5, c=0.3)
    scaled = ((features - probe.centre) / probe.scale).numpy()
    theirs = LogisticRegression(C=0.3 / 3, tol=1e-8, max_iter=1000).fit(scaled[:300], labels[:300])
    ours = probe.logits(features[300:]).softmax(1).detach().numpy()
    assert np.abs(ours - theirs.predict_proba(scaled[300:])).max() < 0.01


def test_knn_agrees_with_scikit_learn():
    features, labels = blobs(600)
    theirs = KNeighborsClassifier(20, weights=lambda distance: np.exp((1 - distance) / 0.07), metric="cosine")
    expected = theirs.fit(features[:300], labels[:300]).predict(features[300:])
    assert knn(features[:300], labels[:300], 5, features[300:]).tolist() == expected.tolist()


def test_similarity_of_points_on_a_circle():
    steps = np.tile(np.arange(8), 2)
    features = torch.tensor(np.column_stack([np.cos(steps * np.pi / 4), np.sin(steps * np.pi / 4)]))
    rows = similarity_by_gap(features, np.repeat([0, 1], 8), steps, np.repeat(["a", "b"], 8), 2)
    assert [row for row in rows if row[0] == "b"] == [
        ("b", gap / 2, 8 - gap, pytest.approx(np.cos(gap * np.pi / 4), abs=1e-4)) for gap in range(8)
    ]


def test_labelled_subsets_keep_the_classes_in_proportion():
    labels = np.repeat([0, 1, 3], [3, 297, 700])
    subsets = labelled_subsets(labels, Evaluate(label_fraction=0.1, repeats=3, seed=0))
    assert subsets.shape == (3, 100) and len(np.unique(subsets)) > 200
    assert all(np.abs(np.bincount(labels[subset]) - [1, 30, 0, 69.5]).max() <= 1 for subset in subsets)
    assert all(len(set(subset)) == 100 and 0 in labels[subset] for subset in subsets)


def test_metrics_agree_with_the_predictions_and_the_run_is_unchanged(shards, run, tmp_path):
    before = tree(run)
    cli(
        "evaluate",
        shards,
        "--run",
        run,
        "--out",
        "results",
        S=["evaluate.repeats=1", "evaluate.label_fraction=0.5"],
    )
    metrics, rows = read_json(tmp_path / "results/metrics.json"), table(tmp_path / "results/predictions.csv")
    tested = {
        s["key"]: (s["object"], s["class"]) for s in read_samples(shards / "1fps") if s["split"] == "test"
    }
    assert {row["key"]: (row["object"], row["class"]) for row in rows} == tested
    assert metrics["top1"] == round(100 * np.mean([row["class"] == row["prediction"] for row in rows]), 2)
    assert metrics["top1"] == pytest.approx(
        np.mean([float(r["top1"]) for r in table(tmp_path / "results/objects.csv")]), abs=0.01
    )
    assert (metrics["n_test"], metrics["n_labels"], metrics["train_steps"]) == (30, 30, 12)
    assert tree(run) == before


def test_an_images_features_do_not_depend_on_its_batch(shards, run):
    encoder, read = Encoder(run), shard_reader(Shards(shards, 1).samples("test"), 32)
    together, apart = encoder.features(read, np.arange(30))[:2], encoder.features(read, np.arange(2))
    assert torch.cosine_similarity(together, apart).min() > 0.999


def test_supervised_at_3_fps_learns_and_is_tested_at_1_fps(shards, tmp_path):
    changes = ["train.method=supervised", "pairs.fps=3", "train.lr=0.01", "profiles.toybox.epochs=8"]
    cli("pretrain", shards, "--out", "run", S=changes)
    cli("evaluate", shards, "--run", "run", "--out", "results")
    metrics = read_json(tmp_path / "results/metrics.json")
    assert (metrics["n_test"], metrics["n_labels"]) == (30, 16)
    assert min(metrics["head_top1"], metrics["top1"], metrics["knn_top1"]) > 80


def test_a_run_that_held_objects_out_is_scored_on_them(shards, tmp_path):
    cli("pretrain", shards, "--out", "run", S=["validate=true", "profiles.toybox.epochs=0"])
    cli("evaluate", shards, "--run", "run", "--out", "results")
    assert {row["object"] for row in table(tmp_path / "results/predictions.csv")} == {
        "bar_2",
        "dot_2",
        "ring_2",
    }


@pytest.mark.parametrize(
    ("edits", "changes", "message"),
    [
        ({"test": "x", "train": "test", "x": "train"}, [], "trained on .*bar_1"),
        (
            {"test": "x", "train": "test", "x": "train", ",1,": ",new1,", ",2,": ",new2,"},
            [],
            "trained on .*bar_new1",
        ),
        ({}, ["validate=true"], "trained on .*bar_2"),
        ({"test": "train"}, [], "no test objects"),
        ({",dot,": ",bar,", ",ring,": ",bar,"}, [], "one class"),
    ],
)
def test_refusals(own_source, run, edits, changes, message):
    text = (own_source / "boxes.csv").read_text()
    for old, new in edits.items():
        text = text.replace(old, new)
    (own_source / "boxes.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        cli("evaluate", build(own_source), "--run", run, "--out", "results", S=changes)


def test_class_names_stay_text(own_source, run):
    text = (own_source / "boxes.csv").read_text()
    names = {",bar,": ",=1+1,", ",dot,": ",<b>,", ",ring,": ",$\\bad{$[/x],"}
    for old, new in names.items():
        text = text.replace(old, new)
    (own_source / "boxes.csv").write_text(text)
    cli("evaluate", build(own_source), "--run", run, "--out", "results")
    assert {row["class"] for row in table(own_source / "results/predictions.csv")} == {
        "'=1+1",
        "<b>",
        "$\\bad{$[/x]",
    }
    assert "<b>" not in (own_source / "shards/1fps/README.md").read_text()


class Touch:
    def __reduce__(self):
        return open, ("touched", "w")


def test_an_encoder_cannot_run_code(shards, run, tmp_path):
    torch.save({"conv1.weight": Touch()}, shutil.copytree(run, tmp_path / "run") / "encoder.pt")
    with pytest.raises(UserError, match=r"encoder\.pt"):
        cli("evaluate", shards, "--run", "run", "--out", "results")
    assert not (tmp_path / "touched").exists()


def renamed_and_swapped(folder):
    (folder / "videos").rename(folder / "old")
    text = (folder / "boxes.csv").read_text()
    for path in sorted(folder.glob("old/*/*.mp4")):
        (folder / "videos" / path.parent.name).mkdir(parents=True, exist_ok=True)
        path.rename(folder / "videos" / path.parent.name / f"new-{path.name}")
    text = re.sub(r"/(.*?,.*?),", r"/new-\1,new", text)
    (folder / "boxes.csv").write_text(
        re.sub("train|test", lambda m: "test" if m[0] == "train" else "train", text)
    )
    return build(folder)


def test_videos_and_objects_renamed_after_training_are_known_by_content(own_source, run):
    with pytest.raises(UserError, match=r"trained on .*bar_new1, bar_new2"):
        cli("evaluate", renamed_and_swapped(own_source), "--run", run, "--out", "results")


def test_a_run_that_knows_its_videos_only_by_name_is_refused_once_they_are_gone(own_source, shards, run):
    about = read_json(shutil.copytree(run, own_source / "run") / "run.json")
    del about["train_video_contents"]
    (own_source / "run/run.json").write_text(json.dumps(about))
    cli("evaluate", shards, "--run", "run", "--out", "results")
    with pytest.raises(UserError, match="under another name"):
        cli("evaluate", renamed_and_swapped(own_source), "--run", "run", "--out", "results")


def test_metrics_say_which_classes_were_scored_and_how_sure_top1_is(own_source, run):
    shards = build(own_source, S=["profiles.toybox.exclude='ring/ring[23]*'"])
    (shards / "0fps").mkdir()  # no rate, though it would be the lowest
    (shards / "0fps/index.json").write_text("{}")
    cli("evaluate", shards, "--run", run, "--out", "results")
    metrics = read_json(own_source / "results/metrics.json")
    assert (metrics["classes_scored"], metrics["classes_not_scored"]) == (["bar", "dot"], ["ring"])
    scores = sorted(float(row["top1"]) for row in table(own_source / "results/objects.csv"))
    assert [metrics["top1_low"], metrics["top1_high"]] == pytest.approx(scores, abs=0.01)  # of two objects


def test_a_stray_file_in_a_dropped_rates_folder_is_ignored(own_source):
    (build(own_source) / "1fps/notes.txt").write_text("mine")
    assert list(rate_folders(build(own_source, S=["crops.rates=[3]"]))) == [3]
    shutil.copy(own_source / "shards/3fps/test-000000.tar", own_source / "shards/1fps")
    with pytest.raises(UserError, match="did not finish"):  # whereas a shard of ours is not stray
        Shards(own_source / "shards", 1)
