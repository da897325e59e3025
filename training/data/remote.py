"""Reading shards from start to end, wherever fsspec finds them."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from tarfile import BLOCKSIZE
from typing import IO, Any

import fsspec

from objectplay.core.errors import UserError
from objectplay.training.data.index import checked_index

CHUNK_BYTES = 1 << 20


@contextmanager
def _opened(folder: str, name: str) -> Iterator[IO[bytes]]:
    url = f"{folder.rstrip('/')}/{name}"
    try:
        filesystem, path = fsspec.url_to_fs(url)
        # One request for the whole file, which a server without ranges can answer too.
        with filesystem.open(path, "rb", **{"block_size": 0} if url.startswith("http") else {}) as file:
            yield file
    except UserError:
        raise
    except Exception as error:  # each protocol's library has its own
        raise UserError(f"{url} cannot be read: {type(error).__name__}, {error}") from error


def fetch_index(folder: str) -> dict[str, Any]:
    try:
        with _opened(folder, "index.json") as file:
            index = json.loads(file.read())
    except UserError as error:
        raise UserError(f"{error}\nGive one rate's folder of shards, such as shards/3fps.") from None
    return checked_index(index, folder)


def read_shard(folder: str, shard: dict[str, Any]) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Each sample's fields and JPEG. At its end the shard is checked against its entry in the index.

    A shard's headers are plain USTAR, and `tarfile` would take half as long over them as decoding takes.
    """
    checksum, rest, jpeg = hashlib.sha256(), b"", b""
    with _opened(folder, shard["name"]) as file:
        while chunk := file.read(CHUNK_BYTES):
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
