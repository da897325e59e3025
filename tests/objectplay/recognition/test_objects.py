"""From a folder of photographs to `identify`, as a user does it, with the default network at a small size."""

import csv
import io
import shutil
import struct
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import objectplay
from objectplay.core.errors import UserError
from objectplay.core.files import read_csv
from objectplay.training.data.shards import Samples
from tests.clips import encode
from tests.support import cli, read_json, replace_in, shell, start, trainer_on
from tests.workspaces import repro

COLOURS = {"<b>ball": (200, 30, 30), "=disc": (30, 60, 220), "lime": (40, 200, 40)}
OBJECTS = ["task=objects", "image_size=48", "epochs=1", "train.method=recipe", "pairs.fps=3"]


def picture(colour, seed):
    random = np.random.default_rng(seed)
    pixels = cv2.resize(random.integers(60, 200, (5, 6, 3), np.uint8), (128, 96))
    pattern = np.random.default_rng(colour).random((2 + colour[0] // 25, 2 + colour[1] // 25, 1)) < 0.6
    left, top = random.integers(-6, 6, 2) + np.array([28, 12])
    pixels[top : top + 72, left : left + 72] = cv2.resize(
        (pattern * colour).astype(np.uint8), (72, 72), interpolation=0
    )
    return pixels


def photograph(folder, colour, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        Image.fromarray(picture(colour, seed)).save(folder / f"{seed}.jpg")


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    for name, colour in COLOURS.items():
        photograph(folder / "things" / name, colour, range(16))
    small = ["-Sprofiles.mine.boxes=whole", "-Simage_size=48", "-Sepochs=3", "-Scrops.size=64"]
    assert "lime: 16 photographs" in shell(
        "objectplay", "init", "mine", "--videos", "things", *small, cwd=folder
    )
    repro(folder / "mine")
    return folder / "mine"


def identify(*arguments, cwd=None):
    """In a process that cannot import torch. Returns the rows, the messages and the status."""
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'timm', 'onnx']))"
    code = f"{blocked}; from objectplay.cli import main; main()"
    process = start(sys.executable, "-c", code, "identify", *arguments, cwd=cwd)
    lines = process.communicate()[0].splitlines()
    messages = [line for line in lines if line.startswith(("Skipped", "error", "Not ", "Known"))]
    rows = csv.DictReader(io.StringIO("\n".join(line for line in lines if line not in messages)))
    return list(rows), "\n".join(messages), process.returncode


def test_the_accuracy_is_of_held_out_images_and_the_report_names_the_mistake(mine):
    assert read_json(mine / "results/metrics.json")["top1"] == 100 and repro(mine) == ["scan"]
    shutil.copytree(mine.parent / "things", "things")
    photograph(Path("things/lime"), COLOURS["<b>ball"], [15])  # the last one, so it is held out
    cli("build", "things", "--boxes", "whole", "--out", "shards", S=["task=objects"])
    cli("evaluate", "shards", "--run", mine / "runs/pretrain", "--out", "results", "--report")
    metrics, worst = read_json(Path("results/metrics.json")), read_csv(Path("results/objects.csv"))[0]
    assert (metrics["top1"], metrics["n_test"]) == (83.33, 6) and "flatters" in metrics["scored_on"]
    assert (worst["object"], worst["top1"], worst["rival"]) == ("lime", "50.0", "<b>ball")
    page = Path("results/report.html").read_text()
    assert "1 of 2 images were taken for &lt;b&gt;ball" in page and "<b>" not in page
    assert "flatters" in page and "false accept" in page and page.count("data:image/jpeg") == 3


def test_identify_names_photographs_and_frames_and_skips_what_it_cannot_read(mine, tmp_path):
    photograph(tmp_path / "new", COLOURS["=disc"], [20])
    encode(tmp_path / "new/clip.mp4", np.stack([picture(COLOURS["lime"], 21)[..., ::-1]] * 12), fps=12)
    Image.new("RGB", (900, 20), "grey").save("new/wall.png")
    Path("new/broken.jpg").write_bytes(Path("new/20.jpg").read_bytes()[:700])
    huge = bytearray(Path("new/wall.png").read_bytes())
    huge[16:24] = struct.pack(">II", 30_000, 30_000)
    huge[29:33] = struct.pack(">I", zlib.crc32(huge[12:29]))
    Path("new/huge.png").write_bytes(huge)

    rows, messages, status = identify(tmp_path / "new", cwd=mine)
    assert [(Path(row["path"]).name, row["frame"], row["known"]) for row in rows] == [
        ("20.jpg", "0", "true"),
        *(("clip.mp4", frame, "true") for frame in ("0", "4", "8")),
        ("wall.png", "0", "false"),
    ]
    assert [row["object"] for row in rows[:4]] == ["'=disc", "lime", "lime", "lime"]
    assert status == 1 and "broken.jpg" in messages and "huge.png" in messages
    assert "Known: 4 of 5 images." in messages

    recogniser = objectplay.load_recogniser(mine / "runs/recogniser")
    for image in ("new/20.jpg", Image.open("new/20.jpg"), np.asarray(Image.open("new/20.jpg"))):
        assert recogniser.identify(image)[2:] == ("=disc", float(rows[0]["score"]), True)


def test_a_missing_or_damaged_recogniser_is_explained(mine, tmp_path):
    with pytest.raises(UserError, match="task: objects"):
        objectplay.load_recogniser(tmp_path)
    shutil.copytree(mine / "runs/recogniser", "copy", copy_function=shutil.copyfile)
    Path("copy/gallery.npz").write_bytes(b"PK")
    with pytest.raises(UserError, match="copy is damaged"):
        objectplay.load_recogniser("copy")


def test_enrol_adds_an_object_and_the_held_out_images_and_a_seen_frame_is_never_scored(mine):
    shutil.copytree(mine.parent / "things", "things")
    photograph(Path("things/sun"), (250, 220, 0), range(9))
    photograph(Path("things/sun"), (90, 0, 90), [9])
    build = ("build", "things", "--boxes", "whole", "--out", "shards")
    cli(*build, S=["task=objects"])
    cli("enrol", "shards", "--run", mine / "runs/pretrain", "--out", "more")
    recogniser = objectplay.load_recogniser("more")
    assert recogniser.identify(picture((250, 220, 0), 30))[2::2] == ("sun", True)
    photograph(Path("things/sun"), (255, 255, 255), [9])  # which is in the test split
    cli(*build, S=["task=objects"])
    cli("enrol", "shards", "--run", mine / "runs/pretrain", "--out", "more")
    after, before = (
        one.identify("things/sun/9.jpg") for one in (objectplay.load_recogniser("more"), recogniser)
    )
    assert after.object == "sun" and after.score > before.score

    cli(*build, S=["task=objects", "split.test_fraction=0.5"])
    with pytest.raises(UserError, match="was trained on <b>ball, which it would now be scored on"):
        cli("evaluate", "shards", "--run", mine / "runs/pretrain", "--out", "results")


def test_training_draws_each_object_as_often_starts_from_their_means_and_sees_no_test_image(monkeypatch):
    for (name, colour), count in zip(COLOURS.items(), (2, 5, 40), strict=True):
        photograph(Path("things", name), colour, range(count))
    cli("build", "things", "--boxes", "whole", "--out", "shards", S=["task=objects"])
    read, splits = Samples.jpeg, set()
    monkeypatch.setattr(Samples, "jpeg", lambda self, n: splits.add(self.row(n)["split"]) or read(self, n))
    trainer = trainer_on(Path("shards"), *OBJECTS, "train.images_per_object=8", "augment.paste=0")
    labels = trainer._batches.labels[trainer._batches.of_epoch(0)].ravel()
    assert len(labels) == 240 and np.bincount(labels).min() > 60
    trainer.step = trainer._step = lambda images, labels, rate, *draws: trainer._totals.add_(
        trainer.backward(trainer.augmenter.plain(images), labels)
    )
    assert trainer.epoch(0, lambda: None).accuracy > 99 and splits == {"train"}


def test_init_refuses_a_workspace_among_the_videos_and_a_single_object():
    photograph(Path("things/lime"), COLOURS["lime"], range(2))
    assert "Make it elsewhere" in shell("objectplay", "init", "things/mine", "--videos", "things", fails=True)
    assert "two or more" in shell("objectplay", "init", "mine", "--videos", "things", fails=True)
    assert not Path("mine").exists()


def test_onnx_runtimes_telemetry_is_off_before_it_is_imported():
    code = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
import objectplay.recognition
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "onnxruntime" not in sys.modules
"""
    shell(sys.executable, "-c", code)


def test_a_small_object_in_a_corner_is_found_by_searching_tiles(mine):
    scene = np.full((216, 432, 3), 128, np.uint8)
    scene[-96:, -96:] = picture(COLOURS["lime"], 40)[:, 16:112]
    shutil.copytree(mine / "runs/recogniser", "copy", copy_function=shutil.copyfile)
    threshold = objectplay.load_recogniser("copy").threshold
    replace_in(Path("copy/recogniser.json"), f'"threshold": {threshold}', '"threshold": 0.92')
    assert not objectplay.load_recogniser("copy").identify(scene).known
    replace_in(Path("copy/recogniser.json"), '"tiles": false', '"tiles": true')
    assert objectplay.load_recogniser("copy").identify(scene)[2::2] == ("lime", True)


def test_a_study_is_refused_before_any_work(mine):
    assert "dvc exp run" in shell("objectplay", "study", "paper", cwd=mine, fails=True)


def test_the_start_counts_as_so_many_images_in_the_saved_encoder():
    for name, colour in COLOURS.items():
        photograph(Path("things", name), colour, range(4))  # one is held out
    cli("build", "things", "--boxes", "whole", "--out", "shards", S=["task=objects"])
    weights = []
    for run, change in enumerate(["epochs=0", "train.start_images=0", "train.start_images=recipe"]):
        cli("pretrain", "shards/1fps", "--out", f"run{run}", S=[*OBJECTS, "pairs.fps=1", change])
        weights.append(torch.load(f"run{run}/encoder.pt")["conv_head.weight"])
    first, trained, saved = weights
    assert not torch.allclose(first, trained, atol=1e-5)
    assert torch.allclose(saved, (first + 3 * trained) / 4, atol=1e-6)
