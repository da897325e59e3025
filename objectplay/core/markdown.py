"""Markdown tables in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def escape(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", " ".join(str(text).split()))


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [map(escape, header), ["---"] * len(header), *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
