"""The report under the task `objects`: how well each object is known, and what to film again."""

from pathlib import Path

from PIL import Image

from objectplay.core.files import as_typed, read_csv, read_json, write_csv, write_text
from objectplay.report.page import jpeg_picture, render

# Per cent below which an object should be filmed again. The threshold rejects some images of every object.
GOOD_TOP1, GOOD_NAMED = 90, 50
MOST_TO_FILM = 5
HEADINGS = {
    "object": "Object",
    "top1": "Top-1 %",
    "named": "Named %",
    "images": "Images",
    "held_out": "Held out",
    "rival": "Nearest rival",
    "taken_for_rival": "Taken for it",
}


def report_objects(results: Path, training: str, out: Path, below: str) -> None:
    """`training` is a sentence that describes the run."""
    metrics = read_json(results / "metrics.json")
    rows = [{name: as_typed(cell) for name, cell in row.items()} for row in read_csv(results / "objects.csv")]
    with Image.open(results / "neighbours.png") as sheet:
        pitch = sheet.height // metrics["n_pictured"]  # a row for each of the first objects
        tops = range(0, sheet.height, pitch)
        pictures = [jpeg_picture("", sheet.crop((0, top, sheet.width, top + pitch))) for top in tops]
    weak = [row for row in rows if float(row["top1"]) < GOOD_TOP1 or float(row["named"]) < GOOD_NAMED]
    weak.sort(key=lambda row: float(row["top1"]) + float(row["named"]))
    rounded = [row | {name: f"{float(row[name]):.0f}" for name in ("top1", "named")} for row in rows]
    page = render(
        "objects.html",
        title=f"A recogniser of {metrics['n_objects']:,} objects",
        m=metrics,
        good=(GOOD_TOP1, GOOD_NAMED),
        weak=weak[:MOST_TO_FILM],
        more_weak=len(weak[MOST_TO_FILM:]),
        pictures=zip(rows, pictures, strict=False),
        table=[{heading: row[name] for name, heading in HEADINGS.items()} for row in rounded],
        text_columns=[HEADINGS[name] for name in ("object", "held_out", "rival")],
        training=training,
        below=below,
    )
    write_csv(out / below / "table-run.csv", list(rows[0]), (list(row.values()) for row in rows))
    write_text(out / "report.html", page)
