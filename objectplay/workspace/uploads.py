"""Bringing an output to a URL. Files wait there under hidden names until all have arrived."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from objectplay.core.errors import UserError
from objectplay.core.files import digest, fingerprint
from objectplay.core.parallel import Pool
from objectplay.core.url import Url

WAITING = ".objectplay-uploads"
AT_ONCE = 2  # s3fs sends a shard's parts together, and holds them in memory


def refuse_if_unwritable(folder: Url) -> None:
    """Before the work, which may take days."""
    if folder.store.is_http:
        raise UserError(f"{folder} can only be read. Write to a folder or a bucket.")
    if folder.lacks_its_bucket():
        raise UserError(f"{folder}: no such bucket. Make it, or correct the URL.")
    with NamedTemporaryFile() as empty:
        (trial := folder / WAITING / "trial").upload(Path(empty.name))
    trial.unlink()


@contextmanager
def uploaded(files: Sequence[Path], folder: Url) -> Iterator[list[Url]]:
    """Where each file waits. It is named by its content, so what an interrupted command sent is used."""
    waiting = (folder / WAITING).listed()
    kind = digest(files[-1].name)[:8]  # so that publishing a page leaves waiting shards alone
    places = [waiting / (kind + digest(str(file), fingerprint(file))) for file in files]
    missing = {
        file: (place, file)
        for file, place in zip(files, places, strict=True)
        if not place.is_file() or place.signature()[0] != file.stat().st_size
    }
    list(Pool(AT_ONCE).map(Url.upload, missing, title="upload", problems=[]))
    yield places
    for left in (folder / WAITING).glob(f"{kind}*"):
        left.unlink()
    with suppress(OSError):
        waiting.rmdir()
