import os
import pickle
import shutil
import tarfile
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.models import resnet18

from common.errors import UserError
from tests.support import DATA, cli, needs_data, read_json
from training.datasets import open_dataset, stamp
from training.transfer import load_image


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def counts(dataset):
    return Counter((entry.class_name, entry.split) for entry in dataset.entries)


@needs_data
@pytest.mark.parametrize(("name", "classes"), [("cifar10", 10), ("cifar100", 100)])
def test_cifar_batches_hold_what_the_image_folder_holds(tmp_path, name, classes):
    with tarfile.open(DATA / f"{name}.tar") as tar:
        tar.extractall(tmp_path / "png", filter="data")
    folder = open_dataset(tmp_path / "png", 0)
    pixels = np.stack([np.asarray(Image.open(folder.root / entry.name)) for entry in folder.entries])
    names, labels = np.unique([entry.class_name for entry in folder.entries], return_inverse=True)
    is_test = np.array([entry.split == "test" for entry in folder.entries])
    train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    parts = {f"data_batch_{n + 1}": part for n, part in enumerate(np.array_split(train, 5))} | {
        "test_batch": test
    }
    out, meta, prefix = tmp_path / "cifar-10-batches-py", "batches.meta", b""
    if classes == 100:
        parts, out, meta, prefix = (
            {"train": train, "test": test},
            tmp_path / "cifar-100-python",
            "meta",
            b"fine_",
        )
    out.mkdir()
    (out / meta).write_bytes(pickle.dumps({prefix + b"label_names": [n.encode() for n in names]}, 2))
    for file, part in parts.items():
        batch = {
            b"data": pixels[part].transpose(0, 3, 1, 2).reshape(-1, 3072),
            prefix + b"labels": labels[part].tolist(),
        }
        (out / file).write_bytes(pickle.dumps(batch, 2).replace(b"numpy._core", b"numpy.core"))
    batches, order = open_dataset(out, 0), np.concatenate([train, test])
    assert len(names) == classes and len(test) == 1000 and counts(batches) == counts(folder)
    assert np.array_equal(batches.pixels, pixels[order])
    assert [entry.class_name for entry in batches.entries] == names[labels[order]].tolist()


def test_a_cifar_file_cannot_run_code(tmp_path):
    (tmp_path / "meta").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(UserError, match="getcwd"):
        open_dataset(tmp_path, 0)


@needs_data
def test_core50(tmp_path, run):
    for frame in (DATA / "core50").iterdir():
        _, session, number, _ = frame.name.split("_")
        folder = tmp_path / f"core50_128x128/s{int(session)}/o{int(number)}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(frame, folder)
    entries = {entry.name[-15:]: entry[1:] for entry in open_dataset(tmp_path, 0).entries}
    assert entries["C_01_03_004.png"] == ("plug adapter", "train")
    assert entries["C_01_29_001.png"] == ("glasses", "validation")
    assert entries["C_09_50_012.png"] == ("remote control", "test")
    cli("transfer", "core50_128x128", "--run", run, "--out", "results")
    assert read_json(tmp_path / "results/metrics.json")["n_test"] == sum(
        int(n[5:7]) % 5 == 0 for n in entries
    )


def test_aloi(tmp_path):
    views = [f"{number}/{number}_r{degrees}.png" for number in (1, 2, 1000) for degrees in range(0, 360, 5)]
    touch(tmp_path / "png4", views)
    dataset = open_dataset(tmp_path, 0)
    sizes = {"train": 48, "validation": 12, "test": 12}
    assert counts(dataset) == {(name, split): sizes[split] for name in ("1", "2", "1000") for split in sizes}
    assert dataset.entries == open_dataset(tmp_path / "png4", 0).entries != open_dataset(tmp_path, 1).entries
    touch(tmp_path / "png2", views)
    with pytest.raises(UserError, match="twice"):
        open_dataset(tmp_path, 0)


def test_a_recipe_draws_from_the_named_folders(tmp_path):
    touch(
        tmp_path,
        [
            f"{folder}/{folder}_{n}.JPEG"
            for folder, count in [("a", 900), ("b", 900), ("c", 1750)]
            for n in range(count)
        ],
    )
    recipe = tmp_path / "in12.yaml"
    recipe.write_text("classes:\n  cat: [a, b]\n  mug: c\n")
    dataset, before = open_dataset(recipe, 0), stamp(recipe)
    sizes = {"train": 1280, "validation": 320, "test": 100}
    assert counts(dataset) == {(name, split): sizes[split] for name in ("cat", "mug") for split in sizes}
    assert len({entry.name for entry in dataset.entries}) == 3400
    assert {entry.name[0] for entry in dataset.entries if entry[1:] == ("cat", "test")} == {"a", "b"}
    (tmp_path / dataset.entries[0].name).write_text("changed")
    assert stamp(recipe) != before
    recipe.write_text("classes:\n  cat: a\n")
    with pytest.raises(UserError, match="cat has 900 images"):
        open_dataset(recipe, 0)


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("grey.png", "L", 90, (90, 90, 90)),
        ("deep.png", "I;16", 90 * 257, (90, 90, 90)),
        ("print.jpg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("clear.png", "RGBA", (0, 0, 255, 0), (255, 255, 255)),
        ("solid.png", "LA", (90, 255), (90, 90, 90)),
    ],
)
def test_kinds_of_image(tmp_path, name, mode, colour, expected):
    Image.new(mode, (70, 41), colour).save(tmp_path / name)
    pixels = load_image(tmp_path / name, 32)
    assert pixels.shape == (32, 32, 3) and np.abs(pixels.astype(int) - expected).max() <= 3


@pytest.fixture
def colours(tmp_path):
    random = np.random.default_rng(0)
    for name in (
        f"{split}/{colour}/{n}.png" for split in ("train", "test") for colour in "rgb" for n in range(12)
    ):
        pixels = random.integers(60, size=(40, 50, 3), dtype=np.uint8)
        pixels[..., "rgb".index(name.split("/")[1])] += 190
        Image.fromarray(pixels).save(touch(tmp_path / "colours", [name]) / name)
    return touch(tmp_path / "colours", ["train/r/._0.png", "train/r/notes.txt"])


@pytest.mark.parametrize("head", ["mlp", "linear"])
def test_a_head_is_chosen_without_the_test_images(colours, tmp_path, head):
    run = touch(tmp_path / "plain", ["run.json"])  # any ResNet-18 will do, with or without its fc
    (run / "run.json").write_text('{"image_size": 32, "mean": [0.5, 0.5, 0.5], "std": [0.3, 0.3, 0.3]}')
    torch.manual_seed(0)
    torch.save(resnet18().state_dict(), run / "encoder.pt")
    cli("transfer", colours, "--run", run, "--out", "first", S=[f"transfer.head={head}"])
    for old, new in ("rx", "gr", "bg", "xb"):
        (colours / "test" / old).rename(colours / "test" / new)
    cli("transfer", colours, "--run", run, "--out", "second", S=[f"transfer.head={head}"])
    first, second = (read_json(tmp_path / name / "metrics.json") for name in ("first", "second"))
    assert (first.pop("top1"), second.pop("top1")) == (100, 0) and first == second


def test_unreadable_images_are_named_and_counted(colours, run, tmp_path, capsys):
    for name in ("train/g/3.png", "test/b/4.png"):
        os.truncate(colours / name, 200)
    cli("transfer", colours, "--run", run, "--out", "results")
    metrics = read_json(tmp_path / "results/metrics.json")
    assert (metrics["n_unreadable"], metrics["n_train"], metrics["n_test"], metrics["top1"]) == (
        2,
        35,
        35,
        100,
    )
    assert "train/g/3.png" in capsys.readouterr().err
    for number in range(6):
        os.truncate(colours / f"train/b/{number}.png", 0)
    with pytest.raises(UserError, match=r"train/b/\d\.png"):
        cli("transfer", colours, "--run", run, "--out", "results")
