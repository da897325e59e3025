import os
import shutil
from itertools import product

import cv2
import numpy as np
import pytest
from hypothesis import settings

from tests.forks import fork_server
from tests.support import ENVIRONMENT, FORKS, HEADER, ROOT, build, cli, write_boxes
from tests.workspaces import commit, copy_workspace, make_workspace, repro

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
SHARED_CACHES = ("files", "untrained")
SLOWEST = (
    "test_dvc",
    "test_staleness",
    "test_upgrade",
    "test_learning",
    "test_ranks",
    "test_model",
    "test_study",
    "test_objects",
)


def pytest_collection_modifyitems(items):
    """So that no worker is left alone with a slow file at the end."""
    items.sort(key=lambda item: item.path.stem not in SLOWEST)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, away_from_the_users_cache):
    """The tests share two caches, which spares each the parsing of our code and the untrained encoder."""
    (tmp_path / ".user-cache").mkdir()
    for shared in (away_from_the_users_cache / name for name in SHARED_CACHES):
        (tmp_path / ".user-cache" / shared.name).symlink_to(shared)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OBJECTPLAY_CACHE", str(tmp_path / ".user-cache"))
    monkeypatch.setitem(ENVIRONMENT, "OBJECTPLAY_CACHE", str(tmp_path / ".user-cache"))


@pytest.fixture(autouse=True, scope="session")
def away_from_the_users_cache(tmp_path_factory):
    """For the fixtures that outlast a test."""
    os.environ["OBJECTPLAY_CACHE"] = ENVIRONMENT["OBJECTPLAY_CACHE"] = str(
        cache := tmp_path_factory.mktemp("cache")
    )
    for name in SHARED_CACHES:
        (cache / name).mkdir()
    return cache


@pytest.fixture(autouse=True, scope="session")
def quick_commands():
    with fork_server(ENVIRONMENT) as folder:
        FORKS.append(folder)
        yield


@pytest.fixture(autouse=True, scope="session")
def on_the_cpu():
    """As in the commands that the tests start, so that weights can be compared. The CUDA tests undo it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch.cuda.is_available", lambda: False)
        patch.setattr("torch.cuda.device_count", lambda: 0)
        yield


@pytest.fixture(scope="session")
def one_thread():
    """Likewise, bit for bit."""
    import torch

    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """Three classes that are easy to tell apart, of three objects, with two 4 s videos each."""
    from tests.clips import encode  # here, so that the CUDA tests run without ffmpeg

    folder = tmp_path_factory.mktemp("source")
    rows = []
    for (kind, name), number, take in product(enumerate(["bar", "dot", "ring"]), (1, 2, 3), "ab"):
        frames = np.full((25, 64, 96, 3), 30 + 15 * number + 9 * (take == "b"), np.uint8)
        for frame, image in enumerate(frames):
            colour, x = (255, 160 + 20 * number, 180), 34 + frame
            if name == "bar":
                cv2.line(image, (x - 18, 32), (x + 18, 32), colour, 7)
            else:
                cv2.circle(image, (x, 32), 7 * kind + 3, colour, -1 if name == "dot" else 4)
        video = f"{name}/{name}{number}{take}.mp4"
        encode(folder / "videos" / video, frames, fps=6)
        split = "test" if number == 3 else "train"
        rows += [(video, name, number, frame, 10 + frame, 8, 48, 48, split) for frame in (0, 12, 24)]
    write_boxes(folder / "boxes.csv", rows, f"{HEADER},split")
    return folder


@pytest.fixture
def own_source(source, tmp_path):
    """A copy that a test may change."""
    shutil.copytree(source / "videos", tmp_path / "videos")
    shutil.copy(source / "boxes.csv", tmp_path)
    return tmp_path


@pytest.fixture
def model(monkeypatch):
    """A stand-in for the tracker, which counts the frames that it is shown."""
    from tests.scenes import ColourModel, find_red

    stand_in = ColourModel()
    monkeypatch.setattr("objectplay.jobs.track.open_model", lambda name: stand_in)
    monkeypatch.setattr("objectplay.pipeline.tracking.follow.search", find_red)
    return stand_in


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A copy of the code, which the commands that a test starts then run."""
    shutil.copytree(ROOT / "objectplay", tmp_path / "code/objectplay")
    shutil.copy(ROOT / "pyproject.toml", tmp_path / "code")
    monkeypatch.setitem(ENVIRONMENT, "PYTHONPATH", str(tmp_path / "code"))
    return tmp_path / "code"


@pytest.fixture(scope="session")
def shards(source):
    return build(source)


@pytest.fixture(scope="session")
def run(shards, tmp_path_factory, one_thread):
    out = tmp_path_factory.mktemp("run") / "run"
    cli("pretrain", shards, "--out", out, S=["profiles.toybox.epochs=3"])
    return out


@pytest.fixture(scope="session")
def finished(source, tmp_path_factory):
    folder = make_workspace(source, tmp_path_factory.mktemp("dvc") / "work")
    assert repro(folder) == [
        "scan",
        "track",
        "boxes",
        "extract",
        "shard@1",
        "shard@3",
        "pretrain",
        "evaluate",
    ]
    commit(folder)
    return folder


@pytest.fixture
def work(finished, tmp_path):
    """A workspace after `dvc repro`, which a test may change."""
    return copy_workspace(finished, tmp_path / "work")
