"""Only a file that objectplay recorded on writing it, and that is unchanged, is replaced or deleted."""

import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Barrier

import pytest

from objectplay.core.atomic import atomic
from objectplay.core.errors import UserError
from objectplay.workspace import outputs
from tests.support import build, cli, read_json, tree
from tests.workspaces import write_colours

COMMANDS = {
    "pretrain": ["history.csv", "run.json", "encoder.pt", "pairs.png", "head.safetensors"],
    "evaluate": ["metrics.json", "predictions.csv", "objects.csv", "confusion.png", "provenance.json"],
    "transfer": ["metrics.json", "predictions.csv"],
    "build": ["1fps/README.md", "3fps/index.json", "3fps/train-000003.tar", "1fps/samples.parquet", "3fps"],
    "preview": ["crops.jpg", "dot1a.boxes.mp4"],
    "embed": ["features.parquet"],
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
        "embed": [shards, "--run", run],
    }

    def call(name, *more, out="out", S=()):
        out += "/features.parquet" * (name == "embed")
        cli(name, *arguments[name], "--out", out, *more, S=["epochs=0", "transfer.head=linear", *S])

    return call


def visible(folder):
    return {name: content for name, content in tree(folder).items() if "/." not in f"/{name}"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_users_file_under_a_name_that_we_need_is_named_and_kept(command, tmp_path, name):
    for file in COMMANDS[name]:
        path = tmp_path / "out" / file
        path.parent.mkdir(parents=True)
        path.write_text('{"top1": 3, "rate": 1}')
        with pytest.raises(UserError, match=f"{file}.* is in the way"):
            command(name)
        assert path.read_text() == '{"top1": 3, "rate": 1}'
        shutil.rmtree(tmp_path / "out")


@pytest.mark.parametrize("name", COMMANDS)
def test_in_a_copy_our_files_are_replaced_but_no_look_alike_and_no_edited_one(command, tmp_path, name):
    command(name, out="first")
    out = shutil.copytree(tmp_path / "first", tmp_path / "out", copy_function=shutil.copy)
    for ours in list(visible(out)):
        for stem in (f"{Path(ours).stem}-final", f"{Path(ours).stem[:-2]}99"):
            shutil.copy(out / ours, (out / ours).with_stem(stem))
    before = tree(out)
    command(name)
    assert tree(out) == before
    with (out / COMMANDS[name][0]).open("ab") as file:
        file.write(b"\nmine")
    before = tree(out)
    with pytest.raises(UserError, match="has changed since objectplay wrote it"):
        command(name, S=["crops.quality=50"])
    assert tree(out) == before


def test_a_report_goes_with_its_evaluation_and_the_users_files_beside_it_stay(command, tmp_path):
    command("evaluate", "--report")
    out = tmp_path / "out"
    mine = {"report/table-final.tex": b"a", "report/table-photo.png": b"b", "report/table-run.tex": b"c"}
    for name, content in mine.items():
        (out / name).write_bytes(content)
    command("evaluate", S=["evaluate.seed=1"])
    command("evaluate", out="clean", S=["evaluate.seed=1"])
    assert tree(out) == tree(tmp_path / "clean") | mine
    with pytest.raises(UserError, match=r"metrics\.json is in the way"):
        command("transfer")
    assert "scored_on" in read_json(out / "metrics.json")


def test_a_licence_on_a_data_card_stays(own_source):
    card = build(own_source) / "3fps/README.md"
    card.write_text(licensed := card.read_text() + "Licence: CC BY 4.0\n")
    for rates in ("[1,3]", "[2,3]"):
        build(own_source, S=[f"crops.rates={rates}"])
    build(own_source, S=["crops.rates=[1]"])
    assert tree(card.parent) == {"README.md": licensed.encode()}


def test_a_users_own_shards_and_tars_stay(own_source):
    shards = build(own_source)
    mine = {
        f"30fps/{name}": b"{}" for name in ("train-000000.tar", "index.json", "samples.parquet", "README.md")
    }
    mine["3fps/train-000099.tar"] = (shards / "3fps/train-000000.tar").read_bytes()
    (shards / "30fps").mkdir()
    for name, content in mine.items():
        (shards / name).write_bytes(content)
    fewer = ["crops.rates=[1]"]
    assert tree(build(own_source, S=fewer)) == tree(build(own_source, S=fewer, out="clean")) | mine


@pytest.mark.parametrize("name", ["pretrain", "evaluate", "build"])
def test_wherever_the_moving_stops_what_is_there_is_recorded(command, tmp_path, monkeypatch, name):
    command(name)
    checks = count()

    def checked(act):
        def call(*given, **options):
            act(*given, **options)
            for path in filter(Path.is_file, (tmp_path / "out").rglob("[!.]*")):
                (record,) = path.parent.glob(".objectplay-*.json")
                assert (
                    hashlib.sha256(path.read_bytes()).hexdigest() in json.loads(record.read_text())[path.name]
                )
            next(checks)

        return call

    monkeypatch.setattr(outputs.shutil, "move", checked(shutil.move))
    monkeypatch.setattr(outputs.Path, "unlink", checked(outputs.Path.unlink))
    command(name, S=["train.seed=1", "evaluate.seed=1", "crops.quality=50"])
    assert next(checks) > 10


def test_a_record_cannot_name_a_file_elsewhere(own_source):
    record = build(own_source) / "3fps/.objectplay-shard.json"
    checksum = hashlib.sha256(Path("boxes.csv").read_bytes()).hexdigest()
    record.write_text(json.dumps(read_json(record) | {"../../boxes.csv": [checksum]}))
    build(own_source, S=["crops.rates=[1]"])
    assert Path("boxes.csv").exists()


def test_two_writers_of_one_path_or_one_folder_both_succeed(tmp_path):
    together = Barrier(2)

    def write(name):
        with (
            atomic(tmp_path / "one") as partial,
            outputs.publishing(tmp_path, "track", tmp_path / name) as out,
        ):
            for path in (partial, out.staging / name, out.staging / "page"):
                path.write_text(name)
            together.wait(60)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, "ab"))
    assert (tmp_path / "one").read_text() in "ab"
    assert set(read_json(tmp_path / ".objectplay-track.json")) == {"a", "b", "page"}
