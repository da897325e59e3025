"""Reading shards from start to end, without a copy on this disk."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from tarfile import BLOCKSIZE
from typing import Any

from objectplay.core.errors import UserError
from objectplay.core.locations import Location, chunks


def read_shard(folder: Location, shard: dict[str, Any]) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Each sample's fields and JPEG. At its end the shard is checked against its entry in the index."""
    checksum, path = hashlib.sha256(), folder / shard["name"]
    with suppress(ValueError):  # a damaged header or member
        yield from _samples(path, checksum)
        if checksum.hexdigest() == shard["sha256"]:
            return
    raise UserError(f"{path} is damaged, cut short or of another build than its index.")


def _samples(path: Location, checksum: Any) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Its headers are plain USTAR, and `tarfile` would take half as long over them as decoding takes."""
    rest, jpeg = b"", b""
    for chunk in chunks(path):
        checksum.update(chunk)
        content, at = rest + chunk, 0
        while at + BLOCKSIZE <= len(content) and content[at]:
            start = at + BLOCKSIZE
            end = start + int(content[at + 124 : at + 135], 8)
            if (following := end + -(end - start) % BLOCKSIZE) > len(content):
                break
            name = content[at : at + 100].rstrip(b"\0")
            if name.endswith(b".jpg"):
                jpeg = content[start:end]
            elif name.endswith(b".json"):
                yield json.loads(content[start:end]), jpeg
            at = following
        rest = content[at:]
