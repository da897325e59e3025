"""A cache entry that is damaged is made again, and the user's cache can be seen and trimmed."""

import os
import time
from pathlib import Path

import pytest

from objectplay.cli import app
from objectplay.core import console
from objectplay.core.cache import hashes, user_cache
from objectplay.core.files import sha256
from tests.support import build, cli, read_json, tree


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_file_is_hashed_once_and_again_when_it_or_the_log_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("OBJECTPLAY_CACHE", "own")
    hashed = []

    def now():
        return hashes(tmp_path, ["a", "gone"], sha256_of=lambda path: hashed.append(path) or sha256(path))

    Path("a").write_text("one")
    assert now() == now() == {"a": sha256(Path("a"))} and len(hashed) == 1
    before = Path("a").stat()
    Path("a").write_text("two")
    os.utime("a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert now() == now() == {"a": sha256(Path("a"))} and len(hashed) == 2
    (log,) = Path("own/files").glob("*.txt")
    log.write_text(log.read_text().replace(sha256(Path("a")), "0" * 64))
    assert now() == {"a": sha256(Path("a"))} and len(hashed) == 3


def test_damaged_crops_are_decoded_again(own_source, shards, capsys):
    build(own_source, S=["crops.rates=[3]"])
    flip_a_byte(next(own_source.glob(".shards.scratch/cache/crops-*/*")))
    assert tree(build(own_source)) == tree(shards) and "Decoding 1 of 18" in capsys.readouterr().err


@pytest.mark.parametrize("damage", [flip_a_byte, lambda path: path.write_text("")])
def test_a_damaged_baseline_is_scored_again(shards, run, damage, monkeypatch):
    monkeypatch.setenv("OBJECTPLAY_CACHE", "own")
    cli("evaluate", shards, "--run", run, "--out", "first")
    damage(next(user_cache("untrained").iterdir()))
    cli("evaluate", shards, "--run", run, "--out", "second")
    assert read_json(Path("first/metrics.json")) == read_json(Path("second/metrics.json"))


def test_the_users_cache_is_shown_and_trimmed_of_our_own_files(monkeypatch, capsys):
    monkeypatch.setenv("OBJECTPLAY_CACHE", "own")
    old, new, mine = (user_cache("shards") / name for name in ("a" * 32, "b" * 32, "mine.tar"))
    for path in (old, new, mine):
        path.write_bytes(bytes(1_000_000))
        os.utime(path, (time.time() - 86_400 * (1 if path == new else 9),) * 2)
    for options, left in (([], 2), (["--trim", "7"], 1), (["--trim", "0"], 0)):
        app(["cache", *options], standalone_mode=False)
        assert f"{left}.0 MB  shards" in capsys.readouterr().out
        assert [path.exists() for path in (old, new, mine)] == [left > 1, left > 0, True]


def test_progress_has_no_time_left_at_its_end(monkeypatch, capsys):
    monkeypatch.setattr(console, "LOG_EVERY_SECONDS", -1)
    with console.progress("work", 2) as advance:
        advance(), advance()
    first, last = capsys.readouterr().err.splitlines()
    assert "left" in first and last.strip() == "work 2/2, done."
