"""Only what objectplay wrote is replaced or deleted."""

import shutil
from itertools import count

import pytest

from objectplay.core.errors import UserError
from objectplay.workspace import outputs, ownership
from tests.support import build, cli, tree
from tests.workspaces import write_colours

COMMANDS = {
    "pretrain": ["history.csv", "run.json", "encoder.pt", "pairs.png", "head.safetensors"],
    "evaluate": ["metrics.json", "predictions.csv", "objects.csv", "confusion.png", "provenance.json"],
    "transfer": ["metrics.json", "predictions.csv"],
    "build": ["1fps/README.md", "3fps/index.json", "3fps/train-000003.tar", "1fps/samples.parquet", "3fps"],
    "preview": ["crops.jpg", "dot1a.boxes.mp4"],
}


@pytest.fixture
def command(source, shards, run, tmp_path):
    write_colours(tmp_path / "colours")
    boxes = ["--boxes", source / "boxes.csv"]
    arguments = {
        "pretrain": [shards],
        "evaluate": [shards, "--run", run],
        "transfer": ["colours", "--run", run],
        "build": [source / "videos", *boxes],
        "preview": [shards, "--videos", source / "videos", *boxes, "--video", "dot1a.mp4"],
    }
    return lambda name: cli(name, *arguments[name], "--out", "out", S=["epochs=0", "transfer.head=linear"])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_users_file_is_named_and_kept_and_our_own_are_replaced(command, tmp_path, name):
    for file in COMMANDS[name]:
        path = tmp_path / "out" / file
        path.parent.mkdir(parents=True)
        path.write_text('{"top1": 3, "rate": 1}')
        with pytest.raises(UserError, match=f"{file}.* is in the way"):
            command(name)
        assert path.read_text() == '{"top1": 3, "rate": 1}'
        shutil.rmtree(tmp_path / "out")
    command(name)
    before = tree(tmp_path / "out")
    command(name)
    assert tree(tmp_path / "out") == before


def test_a_users_own_shards_and_tars_stay(own_source):
    shards = build(own_source)
    mine = {
        f"30fps/{name}": b"{}" for name in ("train-000000.tar", "index.json", "samples.parquet", "README.md")
    }
    mine["3fps/train-000099.tar"] = (shards / "3fps/train-000000.tar").read_bytes()
    (shards / "30fps").mkdir()
    for name, content in mine.items():
        (shards / name).write_bytes(content)
    (shards / "1fps/train-000001.tar").write_bytes(b"ours, but damaged")
    fewer = ["crops.rates=[1]"]
    assert tree(build(own_source, S=fewer)) == tree(build(own_source, S=fewer, out="clean")) | mine


@pytest.mark.parametrize("name", ["pretrain", "evaluate", "build"])
def test_wherever_the_moving_stops_what_is_there_is_known_to_be_ours(command, tmp_path, monkeypatch, name):
    command(name)
    shutil.rmtree(tmp_path / ".out.scratch", ignore_errors=True)  # or a build would change nothing
    checks = count()

    def checked(act):
        def call(*given, **options):
            act(*given, **options)
            files = [path for path in (tmp_path / "out").rglob("[!.]*") if path.is_file()]
            assert [path for path in files if not ownership.is_ours(path)] == []
            next(checks)

        return call

    monkeypatch.setattr(outputs.shutil, "move", checked(shutil.move))
    monkeypatch.setattr(outputs.Path, "unlink", checked(outputs.Path.unlink))
    command(name)
    assert next(checks) > 10
