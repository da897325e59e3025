"""Tracks as a box table, which builds the same shards as they would."""

from collections.abc import Sequence
from pathlib import Path

from objectplay.core.files import write_csv
from objectplay.pipeline.sources.csv_file import BOX_COLUMNS
from objectplay.pipeline.track import Track

_FIELDS = {"video": "video", "class": "class_name", "object": "object", "split": "split", "motion": "motion"}


def write_box_table(tracks: Sequence[Track], out: Path) -> None:
    fields = {column: name for column, name in _FIELDS.items() if any(getattr(t, name) for t in tracks)}
    if not all(track.split for track in tracks):  # it is for all rows or none
        fields.pop("split", None)
    rows = (
        [*(getattr(track, name) for name in fields.values()), frame, *(box or ("",) * 4), source]
        for track in tracks
        for frame, (box, source) in track.rows().items()
    )
    write_csv(out, [*fields, "frame", *BOX_COLUMNS, "box_source"], rows)
