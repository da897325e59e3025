"""Box files as spreadsheets save them, read into rows of clean cells."""

import csv
import math
import re
import zipfile
from collections.abc import Callable, Sequence
from functools import cached_property

from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.track import Box

BOX_COLUMNS = ("left", "top", "width", "height")
_NUMBER_COLUMNS = (*BOX_COLUMNS, "time", "frame", "fr", "no")
_HEADER_WITHIN_LINES = 50
# "1,234" and "1.234" are a fraction in one country and over a thousand in another.
_AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")


class BadRow(Exception):
    """What is wrong with one row. The file and the row's number are added to it."""


def read_lines(path: Location | zipfile.Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


class BoxFile:
    """A CSV file with the columns left, top, width and height. Opening it finds its header."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self._lines = read_lines(path)
        self._header_line, self._delimiter, self.columns = self._find_header()
        self.where = f"{path}, row {self._header_line + 1}"

    def _find_header(self) -> tuple[int, str, list[str]]:
        for number, line in enumerate(self._lines[:_HEADER_WITHIN_LINES]):
            for delimiter in ",;\t":
                names = [name.strip().lower().replace(" ", "_") for name in self._parse([line], delimiter)[0]]
                if set(BOX_COLUMNS) <= set(names):
                    return number, delimiter, names
        raise UserError(
            f"{self.path}: no header row has the columns left, top, width and height. "
            "A box table starts: video,class,object,frame,left,top,width,height"
        )

    def _parse(self, lines: list[str], delimiter: str) -> list[list[str]]:
        try:
            return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise UserError(f"{self.path} is not a CSV file: {error}. Is a quote left open?") from None

    @cached_property
    def _rows(self) -> list[list[str]]:
        return self._parse(self._lines[self._header_line + 1 :], self._delimiter)

    def read(self, columns: Sequence[str], take: Callable[..., None], problems: list[str]) -> None:
        """Call `take(where, box, *cells)` for each row. A BadRow is added to `problems`."""
        for name in (*BOX_COLUMNS, *columns):
            if self.columns.count(name) != 1:
                raise UserError(
                    f"{self.where}: needs exactly one column named {name}. It has: {', '.join(self.columns)}."
                )
        places = [self.columns.index(name) for name in (*BOX_COLUMNS, *columns)]
        width, prefix = len(self.columns), f"{self.path}, row "
        for number, row in enumerate(self._rows, start=self._header_line + 2):
            padded = row if len(row) >= width else row + [""] * width
            cells = [padded[place].strip() for place in places]
            if not any(cells) or cells[0].lower() == "left":  # empty, or the header of an appended file
                continue
            where = prefix + str(number)
            try:
                if any(row[width:]):
                    raise BadRow("more cells than the header has. Quote any cell that holds the separator.")
                take(where, self._box(cells[:4]), *cells[4:])
            except BadRow as error:
                problems.append(f"{where}: {error}")

    def _box(self, cells: list[str]) -> Box | None:
        if not all(cells):
            if any(cells):
                raise BadRow("the box is partly empty. Fill all four cells, or none if it is out of view.")
            return None
        box = list(map(self.number, cells, BOX_COLUMNS))
        if box[2] <= 0 or box[3] <= 0:
            raise BadRow(f"the box has no size ({cells[2]} × {cells[3]}). Correct it, or empty its cells.")
        if max(box) <= 1:
            raise BadRow("the box seems to be in 0-1 units. Give it in the video's pixels.")
        return box

    def number(self, cell: str, column: str) -> float:
        if len(cell) < 5 and cell.isdecimal():
            return float(cell)
        if (match := _AMBIGUOUS.fullmatch(cell)) and match[1] != self._decimal_mark:
            raise BadRow(f"{column} {cell} is ambiguous. Save the numbers without thousands separators.")
        try:
            value = float(cell.replace(",", "."))
        except ValueError:
            value = math.nan
        if not abs(value) < 1e9:
            raise BadRow(
                f"{column} must be a plain number, without units or thousands separators, not {cell!r}."
            )
        return value

    def whole_number(self, cell: str, column: str, *, least: int) -> int:
        value = self.number(cell, column)
        if value % 1 or value < least:
            raise BadRow(f"{column} must be a whole number from {least}, not {cell}.")
        return int(value)

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the file's unambiguous numbers use, else the one that goes with its separator."""
        places = [place for place, name in enumerate(self.columns) if name in _NUMBER_COLUMNS]
        cells = {row[place].strip() for row in self._rows for place in places if place < len(row)}
        marks = {mark for cell in cells if not _AMBIGUOUS.fullmatch(cell) for mark in ".," if mark in cell}
        return marks.pop() if len(marks) == 1 else {",": ".", ";": ","}.get(self._delimiter)
