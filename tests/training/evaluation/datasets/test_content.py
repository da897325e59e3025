import os
import shutil
import sys
from pathlib import Path
from tempfile import mkdtemp

import pytest

from objectplay.training.evaluation.datasets import content
from objectplay.training.evaluation.datasets.content import content_digest
from objectplay.training.evaluation.datasets.layouts import open_dataset
from tests.support import start


@pytest.fixture(params=["set", "set/recipe.yaml"])
def given(request, tmp_path):
    """Two classes whose files have the same names, sizes and dates."""
    for path in (tmp_path / f"set/train/{name}/{n}.png" for name in ("cat", "dog") for n in range(4)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{path.parent.name} {path.name}")
        os.utime(path, (0, 0))
    (tmp_path / "set/train/cat/notes.txt").write_text("cats")
    (tmp_path / "set/train/dog/notes.txt").write_text("dogs")
    (tmp_path / "set/recipe.yaml").write_text("{train: 2, test: 1, classes: {a: train/cat, b: train/dog}}")
    return Path(request.param)


def test_a_set_is_known_by_its_content(given, tmp_path, monkeypatch):
    def now():
        found = content_digest(given)
        with monkeypatch.context() as patch:
            patch.setenv("OBJECTPLAY_CACHE", mkdtemp(dir=tmp_path))
            assert found == content_digest(given)
        return found

    seen = [now()]
    shutil.copytree("set", "moved/set", copy_function=shutil.copy)
    assert content_digest(tmp_path / "moved" / given) == seen[0]
    for old, new in [("cat", "x"), ("dog", "cat"), ("x", "dog")]:
        Path("set/train", old).rename(f"set/train/{new}")
    seen.append(now())
    for path in Path("set/train/cat").glob("*.png"):
        path.write_text(path.read_text().upper())
        os.utime(path, (0, 0))
    seen.append(now())
    Path("set/recipe.yaml").write_text("{train: 2, test: 1, classes: {a: train/cat, c: train/dog}}")
    seen.append(now())
    Path("set/train/cat/notes.txt").write_text("This might have been an image.")
    assert len({*seen, now()}) == 5


@pytest.mark.parametrize("given", ["set/recipe.yaml"], indirect=True)
def test_a_recipe_is_known_by_the_images_that_it_draws(given):
    drawn = {given.parent / entry.name for entry in open_dataset(given, 0).entries}
    for path in Path("set").rglob("*.png"):
        before = content_digest(given)
        path.write_text("changed")
        assert (content_digest(given) != before) == (path in drawn)


def test_an_unchanged_set_is_not_read_again(given, tmp_path, monkeypatch):
    monkeypatch.setenv("OBJECTPLAY_CACHE", "cache")
    expected = content_digest(given)
    for note in (tmp_path / "cache/files").iterdir():
        note.write_bytes(b"\xff damaged")
    assert content_digest(given) == expected
    monkeypatch.delattr(content, "fingerprint")
    assert content_digest(given) == expected


@pytest.mark.parametrize("given", ["set/recipe.yaml"], indirect=True)
def test_of_several_processes_without_torch_or_pillow_one_reads(given):
    code = f"""
import pathlib, sys, time
sys.modules.update(torch=None, PIL=None)
from objectplay.training.evaluation.datasets import content, layouts
read = content._contents
content._contents = lambda *arguments: print("read") or time.sleep(0.5) or read(*arguments)
print(content.content_digest(pathlib.Path("{given}")))
"""
    processes = [start(sys.executable, "-c", code) for _ in range(2)]
    printed = sorted(line for process in processes for line in process.communicate()[0].splitlines())
    assert printed == [content_digest(given)] * 2 + ["read"]
