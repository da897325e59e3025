import os
import shutil
from pathlib import Path

import pytest

from objectplay.core.errors import UserError
from objectplay.training.data.shards import Shards


def test_a_shard_that_has_matched_is_checked_again_when_it_changes(shards):
    Shards(own := Path(shutil.copytree(shards, "shards")), 1)
    before = (tar := own / "1fps/train-000002.tar").stat()
    with tar.open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")
    os.utime(tar, ns=(before.st_atime_ns, before.st_mtime_ns))
    for _ in range(2):
        with pytest.raises(UserError, match=r"train-000002\.tar is damaged"):
            Shards(own, 1)


def test_shards_open_where_the_cache_cannot_be_written(shards, monkeypatch):
    Path("a file").touch()
    monkeypatch.setenv("OBJECTPLAY_CACHE", "a file")
    assert len(Shards(shards, 1).samples("test")) == 30
