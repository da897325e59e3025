"""The recipes of the docs, run as another project would: without this package."""

import shutil
import sys

import numpy as np
import pytest
import torch

from tests.support import ROOT, read_samples, shell, snippets
from training.encoder import Encoder
from training.images import shard_reader
from training.shards import Shards

ALONE = """
import os, sys
sys.modules.update(dict.fromkeys(["objectplay", "pipeline", "training", "common"]))
os.environ.update(HF_HOME=os.path.abspath("hf"), HF_HUB_OFFLINE="1")
"""
STREAM, PAIRS, HUGGING_FACE, ONE_IMAGE = snippets(ROOT / "docs/shards.md")


@pytest.fixture
def samples(shards, tmp_path):
    shutil.copytree(shards, tmp_path / "data/shards")
    return read_samples(shards / "3fps")


def run_alone(*code, cwd=None):
    shell(sys.executable, "-c", "\n".join([ALONE, *code]), cwd=cwd)


def test_webdataset_with_workers_and_pairs_at_a_gap(samples, tmp_path):
    record = """
seen = [(key, tuple(images.shape[1:])) for images, _, keys in loader for key in keys]
torch.save([seen, [(a["json"], b["json"]) for a, b in pairs]], "found.pt")
"""
    run_alone(STREAM, PAIRS, record)
    seen, pairs = torch.load(tmp_path / "found.pt")
    assert sorted(seen) == sorted((s["key"], (3, 64, 64)) for s in samples if s["split"] == "train")
    assert len(pairs) == 12 * 11
    assert all(a["video"] == b["video"] and b["step"] - a["step"] == 2 for a, b in pairs)


def test_hugging_face_the_data_card_and_random_access(samples, tmp_path):
    record = """
import torch
rows = [(split, r["__key__"], r["cls"], r["jpg"].size, r["json"]) for split in splits for r in splits[split]]
torch.save([rows, row["key"], jpeg], "found.pt")
"""
    (card,) = snippets(tmp_path / "data/shards/3fps/README.md")
    in_folder = ["os.chdir('data/shards/3fps')", card, "assert next(iter(stream)) and len(splits) == 2"]
    run_alone(HUGGING_FACE, ONE_IMAGE, record, *in_folder)
    rows, key, jpeg = torch.load(tmp_path / "found.pt", weights_only=False)
    by_key = {sample["key"]: sample for sample in samples}
    assert len(rows) == len(samples) and by_key[key]["jpg"] == jpeg
    for split, key, label, size, fields in rows:
        assert (split, label, size, len(fields)) == (by_key[key]["split"], fields["class_id"], (64, 64), 12)
        assert fields == {name: by_key[key][name] for name in fields}


def test_embedding_an_image_with_torchvision_alone(shards, run, tmp_path):
    shutil.copytree(run, tmp_path / "runs/pretrain")
    tested = Shards(shards, 1).samples("test")
    (tmp_path / "toy.jpg").write_bytes(tested.jpeg(0))
    run_alone(*snippets(ROOT / "docs/training.md"), "torch.save(features, 'found.pt')")
    ours, theirs = Encoder(run).features(shard_reader(tested, 32), np.arange(1)).cpu(), torch.load("found.pt")
    assert (ours - theirs).norm() < 0.03 * theirs.norm()
