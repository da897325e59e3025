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

from objectplay.core.errors import UserError
from objectplay.core.files import fingerprint
from objectplay.training.evaluation.datasets.content import content_digest
from objectplay.training.evaluation.datasets.layouts import open_dataset
from tests.support import DATA, cli, needs_data, read_json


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
    dataset = open_dataset(recipe, 0)
    sizes = {"train": 1280, "validation": 320, "test": 100}
    assert counts(dataset) == {(name, split): sizes[split] for name in ("cat", "mug") for split in sizes}
    assert len({entry.name for entry in dataset.entries}) == 3400
    assert {entry.name[0] for entry in dataset.entries if entry[1:] == ("cat", "test")} == {"a", "b"}
    recipe.write_text("classes:\n  cat: a\n")
    with pytest.raises(UserError, match="cat has 900 files"):
        open_dataset(recipe, 0)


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


def test_what_pillow_reads_is_read_and_the_rest_is_counted(colours, run, tmp_path, capsys):
    formats = {"jfif": "JPEG", "avif": "AVIF", "pgm": "PPM", "qoi": "QOI", "jpg_large": "JPEG"}
    for number, (suffix, kind) in enumerate(formats.items()):
        old = colours / f"train/g/{number}.png"
        Image.open(old).convert("L" if suffix == "pgm" else "RGB").save(old.with_suffix(f".{suffix}"), kind)
        old.unlink()
    touch(colours, [*(f"test/b/{n}.cr3" for n in range(6)), "train/loose.png", "val/r/0.png"])
    (colours / "train/b/opens.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(100))
    os.mkfifo(colours / "train/b/pipe")
    (colours / "test/r/gone.png").symlink_to("nowhere")
    shutil.copy(colours / "train/r/3.png", colours / "test/r/copy.png")
    Image.open(colours / "train/b/3.png").save(colours / "test/b/saved.bmp")
    cli("transfer", colours, "--run", run, "--out", "results", S=["transfer.head=linear", "transfer.seed=3"])
    metrics, said = read_json(tmp_path / "results/metrics.json"), capsys.readouterr().err
    expected = {"n_train": 36, "n_test": 38, "n_ignored": 11, "n_unreadable": 1, "n_test_in_train": 2}
    assert {key: metrics[key] for key in expected} == expected
    for part in ("6 .cr3", "notes.txt", "train/loose.png", "2 of 38", "test/b/saved.bmp and train/b/3.png"):
        assert part in said
    assert read_json(tmp_path / "results/provenance.json") == {
        "settings": {"head": "linear", "seed": 3},
        "encoder": fingerprint(run / "encoder.pt"),
        "dataset": content_digest(colours),
    }


def test_a_recipe_draws_what_pillow_reads(tmp_path):
    touch(tmp_path, ["a/1.avif", "a/2.jfif", "a/notes.txt", "a/3.cr3"])
    Image.new("RGB", (8, 8)).save(tmp_path / "a/download", "PNG")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("{train: 2, test: 1, classes: {cat: a}}")
    dataset = open_dataset(recipe, 0)
    assert {entry.name for entry in dataset.entries} == {"a/1.avif", "a/2.jfif", "a/download"}
    assert {path.name for path in dataset.ignored} == {"notes.txt", "3.cr3"}
    recipe.write_text("{train: 3, test: 1, classes: {cat: a}}")
    with pytest.raises(UserError, match=r"3 images and 2 other files, such as a/3\.cr3"):
        open_dataset(recipe, 0)


def test_files_beside_a_layout_and_closed_folders_are_counted(tmp_path, monkeypatch):
    views = [f"png/1/1_r{degrees}.png" for degrees in range(0, 30, 5)]
    touch(tmp_path, [*views, "cover.png", "png/1/1_r30.jpg", "png/2/2_r0.png"])
    scandir = os.scandir

    def closed(path):  # permissions do not stop root
        if os.fspath(path).endswith("png/2"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", closed)
    assert {path.name for path in open_dataset(tmp_path, 0).ignored} == {"cover.png", "1_r30.jpg", "2"}
