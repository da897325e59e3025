"""Building on a real Dask scheduler and workers. The workers load this file too, to fail on cue."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count, takewhile
from pathlib import Path

import cv2
import pytest

from objectplay.cluster import client, task
from objectplay.core.errors import UserError
from objectplay.pipeline.stages import crop_files
from tests.buckets import free_ports
from tests.clips import numbered
from tests.clusters import dask_cluster
from tests.scenes import ColourModel, red_box, write_scene
from tests.support import ROOT, cli, overrides, replace_in, shell, start, tree, wait_until, write_boxes

BUILD = ("build", "videos", "--boxes=boxes.csv", "--out=shards")
WORKER = {"PYTHONPATH": str(ROOT), "DASK_DISTRIBUTED__WORKER__PRELOAD": f"['{__name__}']"}


def dask_setup(worker):
    """From its sixth video after a cue, one worker dies, or all wait. Or one dies as it sends a result."""
    task.SECONDS = 0  # so that tasks hand back calls, as with long videos
    write, counters = crop_files.write, {"die": count(1), "wait": count(1)}

    def write_on_cue(*arguments):
        if Path("die").exists() and next(counters["die"]) > 5 and not os.system("mv die died"):
            os.kill(os.getpid(), signal.SIGKILL)
        while Path("wait").exists() and next(counters["wait"]) > 5:
            Path("waiting").touch()
            time.sleep(0.02)
        write(*arguments)

    def get_data_on_cue(comm, **options):
        if Path("die-sending").exists() and not os.system("mv die-sending died"):
            os.kill(os.getpid(), signal.SIGKILL)
        return worker.get_data(comm, **options)

    crop_files.write = write_on_cue
    worker.handlers["get_data"] = get_data_on_cue


def open_colour_model(name):
    assert "distributed.cli.dask_worker" in sys.modules
    return ColourModel()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask"), 2, **WORKER) as cluster:
        yield cluster


@pytest.fixture
def address(dask):
    return f"--cluster={dask.address}"


def test_the_same_bytes_though_a_worker_is_killed_midway(own_source, shards, dask, address):
    (dask.folder / "die").touch()
    cli(*BUILD, address)
    assert (dask.folder / "died").exists() and tree(Path("shards")) == tree(shards)


def test_a_killed_clients_rerun_keeps_finished_work(own_source, shards, dask, address, capsys):
    (dask.folder / "wait").touch()
    process = start("objectplay", *BUILD, address, *overrides(), real=True)
    wait_until(lambda: list(Path().glob(".shards.scratch/cache/crops-*/*.bin")), process)
    process.kill()
    process.communicate()
    (dask.folder / "wait").unlink()
    kept = len(list(Path().glob(".shards.scratch/cache/crops-*/*.bin")))
    assert not list(Path("shards").rglob("*.*")) and 0 < kept < 18
    cli(*BUILD, address)
    assert f"Decoding {18 - kept} of 18" in capsys.readouterr().err and tree(Path("shards")) == tree(shards)


def test_tracking_gives_the_same_table_and_page(address, model, monkeypatch):
    for name in "ab":
        write_scene(Path(f"videos/toy/{name}.mp4"), count=13, grey=ord(name))
    write_boxes(
        Path("first.csv"), [(f"{n}.mp4", 0, *red_box(0)) for n in "ab"], "video,frame,left,top,width,height"
    )
    cli("track", "videos", "--boxes=first.csv", "--out=local/boxes.csv")
    monkeypatch.setenv("OBJECTPLAY_CACHE", "another")
    monkeypatch.setattr("objectplay.jobs.track.open_model", open_colour_model)
    cli("track", "videos", "--boxes=first.csv", "--out=remote/boxes.csv", address)
    for name in ("boxes.csv", "boxes.html"):
        assert Path("remote", name).read_bytes() == Path("local", name).read_bytes()


def test_each_bad_video_is_named_as_it_is_locally(own_source, address):
    for name in ("bar1a", "bar2b"):
        Path(f"videos/bar/{name}.mp4").write_bytes(b"")
    with pytest.raises(UserError, match=r"(?s)bar1a.mp4: cannot be read.*bar2b.mp4: cannot be read.*exclude"):
        cli(*BUILD, address)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs between processes")
def test_workers_without_the_files(own_source, address):
    with pytest.raises(UserError, match=r"On the worker tcp://.*mp4 is missing, and on the client a file"):
        cli("build", "/proc/self/cwd/videos", *BUILD[2:], address)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs between processes")
def test_a_worker_with_its_own_copy_of_a_folder_of_frames(dask, address):
    def write(folder, *numbers):
        (folder / "frames/a").mkdir(parents=True, exist_ok=True)
        for place, number in enumerate(numbers):
            cv2.imwrite(str(folder / f"frames/a/{place}.bmp"), numbered(number))

    command = ("build", "/proc/self/cwd/frames", "--boxes=whole", "--out=shards", address)
    write(Path(), 0, 1, 2)
    for numbers, message in (((0, 1), "is a folder of 2 frames"), ((0, 1, 3), "differs from the client's")):
        write(dask.folder, *numbers)
        with pytest.raises(UserError, match=message):
            cli(*command)
    write(dask.folder, 0, 1, 2)
    cli(*command)


def test_workers_with_other_code(own_source, checkout, address):
    replace_in(checkout / "objectplay/pipeline/media/crop.py", "INTER_CUBIC", "INTER_LINEAR")
    said = shell("objectplay", *BUILD, address, *overrides(), fails=True)
    assert "On the worker tcp://" in said and "objectplay's code is" in said and "restart" in said


def test_workers_without_objectplay_and_a_scheduler_that_goes(own_source, tmp_path):
    (tmp_path / "bare/objectplay").mkdir(parents=True)
    (tmp_path / "bare/objectplay/__init__.py").touch()
    with dask_cluster(tmp_path / "bare", 1) as bare:
        with pytest.raises(UserError, match="lacks objectplay, or has another version"):
            cli(*BUILD, f"--cluster={bare.address}")
        bare.processes[1].kill()
        process = start("objectplay", *BUILD, f"--cluster={bare.address}", *overrides(), real=True)
        assert process.stdout.readline().startswith("Waiting for")
        bare.scheduler.kill()
        said = process.communicate(timeout=120)[0]
        assert said.startswith(f"error: The scheduler at {bare.address} is gone."), said


def test_a_scheduler_must_answer_only_when_there_is_work(own_source, monkeypatch):
    monkeypatch.setattr(client, "CONNECT_SECONDS", 0.2)
    nowhere = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(UserError, match=f"No Dask scheduler answers at {nowhere}"):
        cli(*BUILD, S=[f"cluster={nowhere}"])
    with pytest.raises(UserError, match="cluster: give none, or a Dask scheduler's address with its port"):
        cli(*BUILD, "--cluster=localhost")
    cli(*BUILD, "--cluster=none", S=[f"cluster={nowhere}"])
    cli(*BUILD, f"--cluster={nowhere}")


def test_without_a_cluster_or_a_url_their_libraries_are_not_loaded(own_source):
    blocked = "sys.modules.update(dict.fromkeys(['dask', 'distributed', 'fsspec', 's3fs']))"
    code = f"import sys; {blocked}; from objectplay.cli import main; main()"
    assert "cluster extra" in shell(sys.executable, "-c", code, *BUILD, "--cluster=127.0.0.1:1", fails=True)
    shell(sys.executable, "-c", code, *BUILD, *overrides())
    assert Path("shards/3fps/index.json").exists()


@pytest.mark.parametrize("cue", ["die", "die-sending"])
def test_the_client_says_when_its_last_worker_has_died(own_source, tmp_path, cue):
    with dask_cluster(tmp_path / "lone", 1, **WORKER) as lone:
        (lone.folder / cue).touch()
        process = start("objectplay", *BUILD, f"--cluster={lone.address}", *overrides(), real=True)
        with ThreadPoolExecutor(1) as pool:
            lines = pool.submit(
                lambda: list(takewhile(lambda line: "Waiting for" not in line, process.stdout))
            )
            wait([lines], timeout=60)
            is_waiting = lines.done() and process.poll() is None
            process.kill()
        assert is_waiting and (lone.folder / "died").exists(), lines.result()
