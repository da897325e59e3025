"""Users' names in plots, with the installed fonts that have their letters."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from matplotlib import font_manager, rcParams
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from objectplay.core.labels import distinct_labels


def plot_labels(names: Sequence[str], inches: float) -> tuple[list[str], FontProperties]:
    """A label of at most this width for each name, and the font to draw them with."""
    families = list(rcParams["font.family"])
    missing = {letter for name in names for letter in unicodedata.normalize("NFC", name)}
    missing = {letter for letter in missing if letter.isprintable()} - _letters(families[0])
    # Not matplotlib's own list of fonts, which lacks those that were installed after its first run.
    for path in sorted(font_manager.findSystemFonts()) if missing else []:
        with suppress(OSError, RuntimeError, ValueError):  # a bitmap font, or a damaged one
            font = font_manager.get_font(path)
            entry = font_manager.ttfFontProperty(font)
            regular = entry.style == "normal" and entry.weight in (400, 500)
            only_boxes = "lastresort" in entry.name.lower().replace(" ", "")
            if regular and not only_boxes and any(font.get_char_index(ord(letter)) for letter in missing):
                # As of normal weight, since matplotlib warns of a family that has no such font.
                font_manager.fontManager.ttflist.append(replace(entry, weight=400))
                families.append(entry.name)
                missing -= _letters(entry.name)
        if not missing:
            break
    chosen = FontProperties(family=families)
    labels = distinct_labels(
        names, lambda letter: letter not in missing, lambda text: width_inches(text, chosen) <= inches
    )
    return labels, chosen


def width_inches(text: str, font: FontProperties) -> float:
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 72


def _letters(family: str) -> set[str]:
    font = font_manager.get_font(font_manager.findfont(FontProperties(family=[family])))
    return set(map(chr, font.get_charmap()))
