"""LaTeX tables in which users' text stays text. They need the booktabs package."""

import re
from collections.abc import Sequence

_SPECIAL = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    # At the start of a row, these would be options of the \\ before it.
    "[": "{[}",
    "*": "{*}",
}


def escape(text: str) -> str:
    escaped = "".join(
        _SPECIAL.get(letter, letter) for letter in " ".join(text.split()) if letter.isprintable()
    )
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # no ligatures


def table(rows: Sequence[dict[str, str]], text_columns: Sequence[str], note: str) -> str:
    header, *body = (
        " & ".join(map(escape, cells)) + r" \\" for cells in [rows[0], *(r.values() for r in rows)]
    )
    alignment = "".join("l" if column in text_columns else "r" for column in rows[0])
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join(
        [rf"% Needs \usepackage{{booktabs}}. {escape(note)}".rstrip(), *lines, r"\end{tabular}", ""]
    )
