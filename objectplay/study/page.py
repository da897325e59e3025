"""A study's report: one HTML page that opens offline, with its tables as CSV and Markdown."""

import base64
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from jinja2 import Template

from objectplay.core import markdown
from objectplay.core.files import write_csv, write_text
from objectplay.study.plots import accuracy_against_gap, similarity_against_gap
from objectplay.study.summary import Table

PAGE = Path(__file__).with_name("page.html")


def write_report(
    name: str, facts: dict[str, str], tables: Sequence[Table], motions: dict[str, list[str]], out: Path
) -> None:
    sections, pictures = [], {}
    for table in tables:
        rows = ([round(v, 2) if isinstance(v, float) else v for v in row.values()] for row in table.numbers)
        write_csv(out / f"table-{table.name}.csv", list(table.numbers[0]), rows)
        text = markdown.table(list(table.shown[0]), (list(row.values()) for row in table.shown))
        title, note = markdown.escape(table.title), markdown.escape(table.note)
        sections.append(f"## Table {table.name}. {title}\n\n{text}\n\n{note}\n")
        pictures[table.name] = _draw(table, motions, out)
    write_text(out / "tables.md", "\n".join(sections))
    page = Template(PAGE.read_text(encoding="utf-8"), autoescape=True, trim_blocks=True)
    write_text(out / "report.html", page.render(name=name, facts=facts, tables=tables, pictures=pictures))


def _draw(table: Table, motions: dict[str, list[str]], out: Path) -> dict[str, str]:
    """Save a table's plots, and return each in base 64."""
    encoded = {}
    with matplotlib.rc_context({"text.parse_math": False}):
        figures = {
            "accuracy": accuracy_against_gap(table.settings),
            "similarity": similarity_against_gap(table.settings, motions),
        }
        for kind, figure in figures.items():
            if figure:
                path = out / f"table-{table.name}-{kind}.png"
                figure.savefig(path, dpi=130)
                encoded[kind] = base64.b64encode(path.read_bytes()).decode()
    return encoded
