"""Telling the user when a rebuild has moved objects between training and test."""

from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import read_json
from objectplay.core.locations import Location


def report_moved_objects(old: Location, new: Path) -> None:
    """Compare two folders of shards. Nothing is said where the user asked for another split."""
    (old_split, before), (new_split, after) = _sides(old), _sides(new)
    moved = [
        f"{name} is now {side}" for name, side in sorted(after.items()) if before.get(name, side) != side
    ]
    if moved and old_split == new_split != "given":
        tested = sorted(name for name, side in before.items() if side == "test")
        say(
            f"The objects have changed, and the split with them: {', '.join(moved)}. Earlier results are of "
            "another test set. To fix the split for good, add a split column to the box table, with train or "
            f"test in each row. The test objects were {', '.join(tested)}."
        )


def _sides(shards: Location) -> tuple[object, dict[str, str]]:
    """The split's settings and each object's side, from the first rate that can be read."""
    indexes: list[Location] = list(shards.glob("*fps/index.json"))
    for index in sorted(indexes):
        with suppress(UserError, OSError, LookupError, TypeError, pa.ArrowException):
            with index.with_name("samples.parquet").open("rb") as file:
                rows = pq.ParquetFile(file).read(["object", "split"]).to_pydict()
            settings = read_json(index)["settings"]
            if settings.get("task") != "objects":  # where each is on both sides
                return settings["split"], dict(zip(rows["object"], rows["split"], strict=True))
    return None, {}
