"""Adding a method and a box format as docs/architecture.md says: one file and one line each."""

import json

import numpy as np

from tests.clips import PANEL, make_clip, number_in
from tests.support import overrides, pixels_of, read_json, read_samples, replace_in, shell

METHOD = """
import torch.nn.functional as F
from torch import nn

from objectplay.training.methods.method import Loss, Method


class Attract(Method):
    def __init__(self, encoder, settings, widths):
        super().__init__(encoder, settings, widths)
        self.head = nn.Linear(widths.features, 8)

    def loss(self, outputs, labels):
        cosines = F.cosine_similarity(outputs[0::2], outputs[1::2])
        return Loss(-cosines.mean(), (cosines > 0).float().mean())
"""
SOURCE = """
import json

from objectplay.pipeline.sources.annotation import Annotation, Row

NAME, CREDIT = "lists", ""


def recognises(path):
    return path.suffix == ".json"


def read(paths, videos, problems):
    return [
        Annotation(video, "toy", name, "train", rows=[Row(str(path), box, frame) for frame in frames])
        for path in paths
        for video, name, box, frames in json.loads(path.read_text())
    ]
"""


def test_a_new_method(checkout, shards, tmp_path):
    (checkout / "objectplay/training/methods/attract.py").write_text(METHOD)
    line = 'METHODS = {\n    "attract": MethodEntry("Attract"),'
    replace_in(checkout / "objectplay/training/settings.py", "METHODS = {", line)
    shell("objectplay", "pretrain", shards, "--out", "run", *overrides("train.method=attract"))
    shell("objectplay", "evaluate", shards, "--run", "run", "--out", "results", *overrides())
    assert -1 <= float((tmp_path / "run/history.csv").read_text().split()[1].split(",")[1]) < 0
    assert read_json(tmp_path / "results/metrics.json")["train_steps"] == 4


def test_a_new_source_with_two_objects_in_one_video(checkout, tmp_path):
    """Each track gets its own crops and keys, and a pair never joins the two."""
    (checkout / "objectplay/pipeline/sources/lists.py").write_text(SOURCE)
    replace_in(checkout / "objectplay/pipeline/sources/__init__.py", "SOURCES = (", 'SOURCES = ("lists", ')
    make_clip(tmp_path / "videos/a.mp4", 60, fps=10)
    tracks = [("a.mp4", "panel", PANEL, [0, 50]), ("a.mp4", "corner", [130, 66, 30, 30], [20, 59])]
    (tmp_path / "boxes.json").write_text(json.dumps(tracks))
    output = shell("objectplay", "build", "videos", "--boxes", "boxes.json", "--out", "shards", *overrides())
    assert "Decoding 1 of 1" in output and read_json(tmp_path / "shards/1fps/index.json")["source"] == "lists"

    samples = {sample["key"]: sample for sample in read_samples(tmp_path / "shards/1fps")}
    panel, corner = ([s for s in samples.values() if s["object"] == name] for name in ("panel", "corner"))
    assert [number_in(pixels_of(sample)) for sample in panel] == [0, 10, 20, 30, 40, 50]
    assert [sample["frame"] for sample in corner] == [20, 30, 40, 50]
    assert not np.array_equal(pixels_of(corner[0]), pixels_of(panel[2]))

    lines = shell("objectplay", "pairs", "shards", *overrides("pairs.gap=1", "pairs.mode=fixed")).split()[1:]
    pairs = [[samples[key] for key in line.split(",")] for line in lines]
    assert len(pairs) == 10
    assert all(a["object"] == b["object"] and abs(a["step"] - b["step"]) == 1 for a, b in pairs)
    shell("objectplay", "preview", "shards", "--video", "a.mp4", "--boxes", "boxes.json", *overrides())
