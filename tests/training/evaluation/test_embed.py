"""Features out, and the measures that can be checked from them."""

import io
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import KNeighborsClassifier

import objectplay
from objectplay.core.errors import UserError
from objectplay.core.files import read_csv
from objectplay.training.evaluation import embed
from tests.support import build, cli, read_json, read_samples


def embedded(source, run):
    cli("embed", source, "--run", run, "--out", "features.parquet")
    table = pq.read_table("features.parquet")
    return table.drop_columns("features").to_pylist(), np.stack(table["features"].to_numpy())


def test_the_features_are_those_that_evaluate_scores(own_source):
    table = [
        (row | {"split": "train" if row["object"] == "1" else "test"}) for row in read_csv(Path("boxes.csv"))
    ]
    shards, run = build(own_source, [row.values() for row in table], ",".join(table[0])), "run"
    cli("pretrain", shards, "--out", run)
    rows, features = embedded(shards, run)
    cli("evaluate", shards, "--run", run, "--out", "results")
    metrics = read_json(Path("results/metrics.json"))
    classes, objects, videos, splits = (
        np.array([row[f] for row in rows]) for f in ("class", "object", "video", "split")
    )
    test = splits == "test"
    voters = KNeighborsClassifier(20, metric="cosine", weights=lambda distance: np.exp((1 - distance) / 0.07))
    voted = voters.fit(features[~test], classes[~test]).score(features[test], classes[test])
    assert metrics["knn_top1"] == pytest.approx(100 * voted, abs=0.01)
    right = []  # by any of the neighbours that tie for the nearest, and by all of them
    for query in np.flatnonzero(test):
        others = test & (videos != videos[query])
        (distances,) = cosine_distances(features[[query]].astype(float), features[others])
        same = objects[others][distances < distances.min() + 1e-6] == objects[query]
        right.append([same.all(), same.any()])
    least, most = 100 * np.mean(right, axis=0)
    assert least - 0.01 <= metrics["instance_top1"] <= most + 0.01 < min(100, least + 15)
    assert {row["chance_instance_top1"] for row in read_csv(Path("results/objects.csv"))} == {"9.0909"}


def test_shards_a_folder_of_their_images_and_load_encoder_agree(shards, run, monkeypatch, capsys):
    monkeypatch.setattr(embed, "ROWS_AT_ONCE", 100)
    samples, (rows, features) = read_samples(shards / "3fps"), embedded(shards / "3fps", run)
    assert len(rows) == 234 and all(row.items() <= s.items() for row, s in zip(rows, samples, strict=True))
    Path("images/deep").mkdir(parents=True)
    for number in (0, 150):
        Path(f"images/deep/{number}.jpg").write_bytes(samples[number]["jpg"])
    Path("images/cut.png").write_bytes(b"\x89PNG")
    Path("images/notes.txt").write_text("no image")
    names, of_files = embedded("images", run)
    assert names == [{"key": "deep/0.jpg"}, {"key": "deep/150.jpg"}] and "cut.png" in capsys.readouterr().err
    seed = torch.get_rng_state()
    encoder, prepare = objectplay.load_encoder(run)
    assert torch.equal(seed, torch.get_rng_state())
    with torch.no_grad():
        loaded = encoder(torch.stack([prepare(Image.open(io.BytesIO(samples[n]["jpg"]))) for n in (0, 150)]))
    for found in (of_files, loaded.numpy()):
        assert np.linalg.norm(found - features[[0, 150]]) < 0.03 * np.linalg.norm(found)


def test_embed_replaces_only_its_own_table(shards, run):
    pq.write_table(pq.read_table(shards / "1fps/samples.parquet"), "features.parquet")
    with pytest.raises(UserError, match="in the way"):
        embedded(shards, run)
    Path("empty").mkdir()
    with pytest.raises(UserError, match="neither shards nor an image"):
        cli("embed", "empty", "--run", run, "--out", "none.parquet")
    assert not Path("none.parquet").exists()


@pytest.mark.parametrize("recipe", ["paper", "tuned"])
def test_the_untrained_baseline_is_the_run_without_its_epochs(shards, recipe):
    for epochs in (0, 1):
        cli("pretrain", shards, "--out", "run", S=[f"epochs={epochs}", f"recipe={recipe}", "train.seed=3"])
        cli("evaluate", shards, "--run", "run", "--out", f"results{epochs}")
    untrained, trained = (read_csv(Path(f"results{epochs}/objects.csv")) for epochs in (0, 1))
    for name in ("top1", "knn_top1", "instance_top1"):
        assert [row[f"untrained_{name}"] for row in trained] == [row[name] for row in untrained]
    assert read_json(Path("results1/metrics.json"))["chance_top1"] == 33.33


@pytest.mark.parametrize(("layout", "instance"), [("*/{object}a", False), ("{object}/*", True)])
def test_videos_without_classes_train_and_are_scored_on_what_they_can_be(source, layout, instance):
    exclude = ["profiles.toybox.exclude='*b.mp4'"] * (not instance)
    cli("build", source / "videos", "--boxes", "whole", "--layout", layout, "--out", "shards", S=exclude)
    cli("pretrain", "shards", "--out", "run")
    for _ in range(2):  # it knows its own files
        cli("evaluate", "shards", "--run", "run", "--out", "results", "--report")
    metrics = read_json(Path("results/metrics.json"))
    assert (
        "top1" not in metrics
        and ("instance_top1" in metrics) == instance
        and Path("results/report.html").exists()
    )
    with pytest.raises(UserError, match="no classes"):
        cli("pretrain", "shards", "--out", "run", S=["train.method=supervised"])


def test_prepare_sees_a_photograph_as_embed_does(run, tmp_path):
    (tmp_path / "photos").mkdir()
    pixels = np.random.default_rng(0).integers(256, size=(5, 7, 4), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    (turned := Image.Exif())[0x112] = 6
    Image.fromarray(pixels[..., :3]).save("photos/turned.jpg", exif=turned)
    Image.fromarray(pixels).save("photos/clear.png")
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 257).save("photos/deep.png")
    encoder, prepare = objectplay.load_encoder(run)
    for row, features in zip(*embedded("photos", run), strict=True):
        ours = encoder(prepare(Image.open(f"photos/{row['key']}"))[None]).detach().numpy()
        assert np.linalg.norm(ours - features) < 0.02 * np.linalg.norm(features), row
