"""The recipes of the docs, run as another project would: without this package."""

import os
import pickle
import re
import shutil
import textwrap

import numpy as np
import pytest
import torch
from ruamel.yaml import YAML

from objectplay import params
from objectplay.training.data.images import shard_reader
from objectplay.training.data.shards import Shards
from objectplay.training.evaluation.encoder import Encoder
from tests.support import ROOT, build, cli, read_samples, shell, snippets

ALONE = """
import os, sys
sys.modules.update(dict.fromkeys(["objectplay", *(n for n in sys.modules if n.startswith("objectplay"))]))
os.environ.update(HF_HOME=os.path.abspath("hf"), HF_HUB_OFFLINE="1")
"""
STREAM, PAIRS, HUGGING_FACE, ONE_IMAGE = snippets(ROOT / "docs/shards.md")


@pytest.fixture
def samples(shards, tmp_path):
    shutil.copytree(shards, tmp_path / "data/shards")
    return read_samples(shards / "3fps")


def run_alone(*code, cwd=None):
    shell("python", "-c", "\n".join([ALONE, *code]), cwd=cwd)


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


def test_webdataset_with_fewer_shards_than_workers(samples, tmp_path):
    folder = tmp_path / "data/shards/3fps"
    for tar in sorted(folder.glob("train-*.tar"))[1:]:
        tar.unlink()
    (card,) = snippets(folder / "README.md")
    record = """
def by_workers(dataset):
    return list(torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2, collate_fn=tuple))

found = [[key for *_, keys in loader for key in keys], [a["__key__"] for a, _ in by_workers(pairs)]]
os.chdir("data/shards/3fps")
"""
    save = "torch.save([*found, [(s[2]['video'], s[2]['step']) for s in by_workers(stream)]], '../found.pt')"
    only_webdataset = "\n".join(line for line in card.splitlines() if "datasets" not in line)
    run_alone(STREAM, PAIRS, record, only_webdataset, save)
    keys, anchors, streamed = map(sorted, torch.load(folder.parent / "found.pt"))
    kept = [sample for sample in samples if sample["shard"] == "train-000000.tar"]
    assert keys == sorted(sample["key"] for sample in kept)
    assert anchors == sorted(sample["key"] for sample in kept if sample["step"] < 11)
    assert streamed == [(sample["video"], sample["step"]) for sample in kept]


def test_hugging_face_never_serves_another_build(samples, own_source):
    """The builds differ in nothing but their JPEGs' bytes, and the tars keep their dates."""
    other = build(own_source, S=["crops.quality=30"], out="other") / "3fps"
    for tar in [*other.glob("*.tar"), *own_source.glob("data/shards/3fps/*.tar")]:
        os.utime(tar, (0, 0))
    (card,) = snippets(other / "README.md")
    code = f"""
import datasets, pickle, shutil
found = []
def note(splits):
    rows = splits["test"].cast_column("jpg", datasets.Image(decode=False))
    found.append({{row["__key__"]: row["jpg"]["bytes"] for row in rows}})
for folder in ("data/shards/3fps", "other/3fps"):
    note(datasets.load_dataset(folder))
    note(datasets.load_dataset("webdataset", data_dir=folder))
shutil.copytree("other/3fps", "data/shards/3fps", dirs_exist_ok=True)
{HUGGING_FACE}
note(splits)
os.chdir("data/shards/3fps")
{card}
note(splits)
with open("../found.pickle", "wb") as file:
    pickle.dump(found, file)
"""
    run_alone(code)
    old, new = (
        {s["key"]: s["jpg"] for s in of if s["split"] == "test"} for of in (samples, read_samples(other))
    )
    found = pickle.loads((own_source / "data/shards/found.pickle").read_bytes())
    assert (
        old != new
        and [(rows == old, rows == new) for rows in found] == [(True, False)] * 2 + [(False, True)] * 4
    )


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


def test_the_transfer_block_works_as_pasted(tmp_path):
    block = re.compile(r"^( *)transfer:\n(\1 .*\n)+", re.MULTILINE)
    pasted = textwrap.dedent(block.search((ROOT / "docs/transfer.md").read_text())[0])
    shipped = (params.TEMPLATE / "params.yaml").read_text()
    assert YAML().load(pasted)["transfer"].keys() == YAML().load(shipped)["transfer"].keys()
    (tmp_path / "params.yaml").write_text(block.sub(pasted, shipped))
    assert list(params.load([]).datasets) == ["cifar10", "core50", "in12"]


def test_embedding_an_image_with_torchvision_alone(shards, run, tmp_path):
    shutil.copytree(run, tmp_path / "runs/pretrain")
    tested = Shards(shards, 1).samples("test")
    (tmp_path / "toy.jpg").write_bytes(tested.jpeg(0))
    run_alone(*snippets(ROOT / "docs/training.md"), "torch.save(features, 'found.pt')")
    ours, theirs = Encoder(run).features(shard_reader(tested, 32), np.arange(1)).cpu(), torch.load("found.pt")
    assert (ours - theirs).norm() < 0.03 * theirs.norm()


def test_the_python_page_and_the_lightly_example(samples, run, tmp_path, capsys):
    shutil.copytree(run, tmp_path / "runs/pretrain")
    (tmp_path / "toy.jpg").write_bytes(samples[0]["jpg"])
    cli("embed", "data/shards/3fps", "--run", "runs/pretrain", "--out", "features.parquet")
    names = {}
    exec("\n".join(snippets(ROOT / "docs/python.md")), names)
    assert capsys.readouterr().out.count("3, 64, 64]) torch.Size") == 2 * 3 + 4
    assert np.linalg.norm(names["matrix"][0] - names["features"].numpy()) < 0.03 * names["features"].norm()

    example = ROOT / "examples/lightly_simclr.py"
    losses = re.findall(r"loss (.*)", shell("python", example, "data/shards/3fps", 2))
    assert (
        len(example.read_text().splitlines()) < 30 and [0 < float(loss) < 20 for loss in losses] == [True] * 2
    )
