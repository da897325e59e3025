"""Writing on a picture with OpenCV. Version 4 has ASCII alone; version 5 has more, and reads font files."""

import subprocess
import unicodedata
from typing import Any

import cv2
import numpy as np

SCALE, PIXELS = 0.45, 13  # the same size, in the units of OpenCV's old and new calls
WEIGHT = 400  # regular
MAX_FONTS_TRIED = 5


class Pen:
    """Writes in OpenCV's own font, or in an installed one if that has more of the letters of `text`."""

    def __init__(self, text: str = "") -> None:
        self._face: Any = None
        if not hasattr(cv2, "FontFace"):
            return
        letters = set(filter(str.isprintable, unicodedata.normalize("NFC", text)))
        best = self._face = cv2.FontFace("sans")
        missing = [letter for letter in letters if not self.can_draw(letter)]
        for path in _installed_fonts(missing)[:MAX_FONTS_TRIED] if missing else []:
            self._face = cv2.FontFace(path)
            if len(still := [letter for letter in letters if not self.can_draw(letter)]) < len(missing):
                best, missing = self._face, still
            if not missing:
                break
        self._face = best

    def can_draw(self, letter: str) -> bool:
        if letter.isascii() or self._face is None:
            return letter.isascii()
        drawn, unknown = np.zeros((2, 3 * PIXELS, 3 * PIXELS, 3), np.uint8)
        for image, text in ((drawn, letter), (unknown, "?")):  # which OpenCV draws for a letter that it lacks
            self.write(image, text, (PIXELS, 2 * PIXELS), (255, 255, 255))
        return bool(drawn.any()) and not np.array_equal(drawn, unknown)

    def width(self, text: str) -> int:
        if self._face is None:
            return cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, SCALE, 1)[0][0]
        return cv2.getTextSize((0, 0), text, (0, 0), self._face, PIXELS, WEIGHT)[2]

    def write(
        self, image: np.ndarray, text: str, corner: tuple[int, int], colour: tuple[int, int, int]
    ) -> None:
        if self._face is None:
            cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, SCALE, colour, 1, cv2.LINE_AA)
        else:
            cv2.putText(image, text, corner, colour, self._face, PIXELS, WEIGHT)


def _installed_fonts(letters: list[str]) -> list[str]:
    """Font files, by how many of the letters they have. Without fontconfig, there are none."""
    pattern = f"sans:scalable=true:color=false:charset={' '.join(f'{ord(letter):x}' for letter in letters)}"
    try:
        found = subprocess.run(["fc-match", "--sort", "--format=%{file}\n", pattern], capture_output=True)
    except OSError:
        return []
    return found.stdout.decode(errors="ignore").splitlines()
