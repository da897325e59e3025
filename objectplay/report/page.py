"""A report: one HTML page that opens offline, with its figures and tables as files beside it."""

import base64
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure
from PIL import Image

from objectplay.core import markdown
from objectplay.core.files import write_csv, write_text
from objectplay.report import accuracy_plots, curve_plots, latex
from objectplay.report.outcomes import Outcomes
from objectplay.report.summary import Table

TEXT_COLUMNS = ("Setting", "Ran with", "Class", "Seeds")
DPI = 150
# Text stays text, in fonts that publishers accept, and the same figure gives the same bytes.
STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "0",
}
UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Picture(NamedTuple):
    caption: str
    data: str  # as a URL
    width: int  # in CSS pixels
    stem: str = ""  # of its files


def write_report(
    title: str,
    facts: dict[str, str],
    tables: Sequence[Table],
    motions: dict[str, list[str]],
    out: Path,
    below: str = "",
) -> None:
    """Write `out/report.html`, and the other files into `out/below`."""
    folder, sections = out / below, []
    for table in (one for main in tables for one in (main, *main.details)):
        rows = ([round(v, 2) if isinstance(v, float) else v for v in row.values()] for row in table.numbers)
        write_csv(folder / f"table-{table.name}.csv", list(table.numbers[0]), rows)
        write_text(folder / f"table-{table.name}.tex", latex.table(table.shown, TEXT_COLUMNS, table.note))
        text = markdown.table(list(table.shown[0]), (list(row.values()) for row in table.shown))
        heading, note = markdown.escape(table.title), markdown.escape(table.note)
        sections.append(f"## Table {table.name}. {heading}\n\n{text}\n\n{note}\n")
    write_text(folder / "tables.md", "\n".join(sections))
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figures = {
            table.name: [
                _save(figure, caption, folder / f"table-{table.name}-{kind}")
                for kind, caption, figure in _figures(table, motions)
                if figure
            ]
            for table in tables
        }
    page = render(
        "page.html",
        title=title,
        facts=facts,
        tables=tables,
        figures=figures,
        neighbours={
            table.name: [_neighbours(*item) for item in _encoders(table).items()] for table in tables
        },
        prefix=f"{below}/" if below else "",
        text_columns=TEXT_COLUMNS,
    )
    write_text(out / "report.html", page)


def render(template: str, **values: object) -> str:
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    return templates.get_template(template).render(values)


def _encoders(table: Table) -> dict[str, Outcomes]:
    """Rows that differ only in how they were evaluated, or not at all, share their encoders."""
    distinct = {s.outcomes.finished[0].run: s for s in reversed(table.settings) if s.outcomes.finished}
    return {
        s.encoder or s.label: s.outcomes for s in table.settings if any(s is d for d in distinct.values())
    }


def _figures(table: Table, motions: dict[str, list[str]]) -> Iterator[tuple[str, str, Figure | None]]:
    if not (done := [setting for setting in table.settings if setting.outcomes.finished]):
        return
    for number, key in enumerate(dict.fromkeys(setting.key for setting in done if setting.key)):
        kind = f"accuracy{number + 1}" if number else "accuracy"
        yield kind, f"Accuracy against {key}, with its 95% interval.", accuracy_plots.against(key, done)
    yield "scores", "Every accuracy.", accuracy_plots.scores(done)
    yield "classes", "Top-1 of each class.", accuracy_plots.classes(done)
    yield (
        "loss",
        "Training. Losses of different methods or batch sizes are not comparable.",
        curve_plots.training(_encoders(table)),
    )
    yield (
        "similarity",
        "Similarity of two frames of one video.",
        curve_plots.similarity(_encoders(table), motions),
    )


def _save(figure: Figure, caption: str, stem: Path) -> Picture:
    for kind, metadata in UNDATED.items():
        figure.savefig(f"{stem}.{kind}", dpi=DPI, metadata=metadata)
        figure.set_layout_engine("none")  # laying it out takes as long as drawing it
    content = Path(f"{stem}.png").read_bytes()
    return Picture(caption, _data_url(content, "png"), round(96 * figure.get_figwidth()), stem.name)


def _neighbours(label: str, outcomes: Outcomes) -> Picture:
    with Image.open(outcomes.finished[0].results / "neighbours.png") as image:
        return jpeg_picture(label, image)


def jpeg_picture(caption: str, image: Image.Image) -> Picture:
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return Picture(caption, _data_url(content.getvalue(), "jpeg"), image.width)


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
