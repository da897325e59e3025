"""Reading shards from start to end, without a copy on this disk."""

import hashlib
import json
from collections.abc import Iterator
from tarfile import BLOCKSIZE
from typing import Any

from objectplay.core.errors import UserError
from objectplay.core.locations import Location, chunks


def read_shard(folder: Location, shard: dict[str, Any]) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Each sample's fields and JPEG. At its end the shard is checked against its entry in the index.

    A shard's headers are plain USTAR, and `tarfile` would take half as long over them as decoding takes.
    """
    checksum, rest, jpeg = hashlib.sha256(), b"", b""
    for chunk in chunks(folder / shard["name"]):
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
    if checksum.hexdigest() != shard["sha256"]:
        raise UserError(f"{folder}/{shard['name']} is damaged, cut short or of another build than its index.")
