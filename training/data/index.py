"""Finding each rate's folder of shards, and reading its index.json."""

from pathlib import Path
from typing import Any

from objectplay.core.errors import UserError
from objectplay.core.files import digest, read_json
from objectplay.core.locations import Location
from objectplay.core.stores import Refused

FORMAT_VERSION = 1


def named_rate(path: Location) -> int:
    """The rate of one rate's folder, and 0 for any other."""
    return read_index(path)["rate"] if _holds_shards(path) else 0


def rate_folders(path: Location) -> dict[int, Location]:
    """The folder of each rate. `path` is their parent, or one of them."""
    found = {}
    if rate := named_rate(path):
        found[rate] = path
        if path.resolve().name != f"{rate}fps":
            return found
        path = path.resolve().parent
    try:
        folders: list[Location] = list(path.glob("*fps"))
    except Refused:  # a key or a web server may open only the one folder
        if not found:
            raise
        folders = []
    for folder in folders:
        if folder.name[:-3].isdecimal() and _holds_shards(folder):
            found.setdefault(int(folder.name[:-3]), folder)
    if not found:
        raise UserError(f"{path} holds no shards. Make them with `objectplay build`, or `dvc pull` them.")
    return dict(sorted(found.items()))


def own_rate(path: Location, preferred: int = 0) -> int:
    """The rate of one rate's folder. Of their parent, the preferred one, or else the lowest."""
    rates = [rate] if (rate := named_rate(path)) else list(rate_folders(path))
    return preferred if preferred in rates else min(rates)


def holds_any_shards(path: Location) -> bool:
    return any(map(_holds_shards, [path, *path.glob("*fps")]))


def _holds_shards(folder: Location) -> bool:
    """Whole or not. A folder with only a user's files is no rate, whatever its name."""
    if (index := folder / "index.json").is_file():
        return b'"samples_sha256"' in index.read_bytes()
    return folder.name.endswith("fps") and any(folder.glob("t*-000000.tar"))


def read_index(folder: Location) -> dict[str, Any]:
    if not (folder / "index.json").exists():
        raise UserError(f"{folder} has no index.json, so its build did not finish. Build it again.")
    index = read_json(folder / "index.json")
    if index.get("format_version") != FORMAT_VERSION:
        raise UserError(
            f"{folder} has shard format {index.get('format_version')}, and this objectplay "
            f"reads format {FORMAT_VERSION}. Upgrade objectplay."
        )
    return index


def checksums(index: dict[str, Any]) -> dict[str, str]:
    """Each tar's SHA-256, by its name."""
    return {Path(shard["name"]).name: shard["sha256"] for shard in index["shards"]}


def shards_identity(index: dict[str, Any]) -> str:
    """What a run records of its shards. It differs wherever an image or a sample's field does."""
    return digest(checksums(index))


def task_of(index: dict[str, Any]) -> str:
    """Under `classes` each object is in one split, and under `objects` in both."""
    return index["settings"].get("task", "classes")


def task_at(path: Location) -> str:
    """Of one rate's folder, or of their parent."""
    return task_of(read_index(path if named_rate(path) else next(iter(rate_folders(path).values()))))
