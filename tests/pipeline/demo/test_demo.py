import csv

import av
import numpy as np
import pytest

from objectplay.core.errors import UserError
from objectplay.pipeline.demo import toys
from objectplay.pipeline.demo import videos as demo
from tests.support import cli, read_samples, tree


@pytest.mark.parametrize("shape", toys.SHAPES)
def test_a_toys_box_is_where_it_is_drawn(shape):
    random, image = np.random.default_rng(0), np.zeros((200, 200, 3), np.uint8)
    rotation = np.linalg.qr(random.normal(size=(3, 3)))[0]
    rotation *= np.linalg.det(rotation)
    left, top, width, height = toys.draw(
        toys.make_toy(shape, random), image, rotation, np.array([90, 110]), 45
    )
    rows, columns = np.nonzero(image.any(axis=2))
    drawn = [columns.min(), rows.min(), columns.max(), rows.max()]
    assert drawn == pytest.approx([left, top, left + width, top + height], abs=2)


def test_the_demo_is_rendered_once_and_only_in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "SHAPES", {"cone": None})
    monkeypatch.setattr(demo, "OBJECTS", 3)
    with pytest.raises(UserError, match="no such video folder"):
        cli("build", "data/mine", "--boxes", "data/mine/boxes.csv", "--out", "shards", S=["profile=demo"])
    command = ["build", "data/demo", "--boxes", "data/demo/boxes.csv", "--out", "shards"]
    cli(*command)
    assert len(read_samples(tmp_path / "shards/1fps")) == 9 * 13
    table = tmp_path / "data/demo/boxes.csv"
    with av.open(table.parent / next(csv.DictReader(table.read_text().splitlines()))["video"]) as video:
        assert video.streams.video[0].codec_context.name == "h264" and video.duration >= 12 * av.time_base

    table.write_text("\n".join(table.read_text().splitlines()[:14]))
    before = tree(table.parent)
    cli(*command)
    assert tree(table.parent) == before and len(read_samples(tmp_path / "shards/1fps")) == 13
