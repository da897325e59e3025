"""The settings of the pipeline's stages. params.yaml describes each."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.core.settings import ONE_OR_MANY, Seed, Settings

Rate = Annotated[int, Field(ge=1, le=240)]


# In place of a box file: where the boxes of the videos that no file names come from.
KEYWORDS = ("auto", "whole", "masks")
TRACKER = "facebook/sam2.1-hiera-tiny"
LAYOUT_FIELDS = ("class", "object", "split", "motion")


@dataclass(frozen=True)
class Inputs:
    """The videos and box files to build from, as a profile or the command line names them."""

    videos: Location
    boxes: list[Location]
    exclude: list[str]
    credit: str
    layout: str = ""
    frame_rate: float | None = None  # of folders of frames
    tracker: str = TRACKER

    @property
    def keyword(self) -> str:
        found = sorted({str(path) for path in self.boxes} & set(KEYWORDS))
        if len(found) > 1:
            raise UserError(f"boxes: give {' or '.join(found)}, not both.")
        return "".join(found)

    @property
    def box_files(self) -> list[Location]:
        return [path for path in self.boxes if str(path) not in KEYWORDS]


def layout_pattern(layout: str) -> re.Pattern[str]:
    """Matches the start of a video's path, which is given without its suffix."""
    pieces = re.split(r"(\{[^{}]*\}|\*+)", re.sub(r"\.\w{2,4}$", "", layout.replace("\\", "/").strip("/")))
    fields = [piece[1:-1] for piece in pieces[1::2] if piece[0] == "{"]
    if "object" not in fields or len(set(fields) & set(LAYOUT_FIELDS)) < len(fields) or len(pieces) > 17:
        raise ValueError(
            "it needs {object}, and may have {class}, {split} and {motion} once each, and up to four * for "
            'any name. For example: "{class}/{object}_*".'
        )
    pieces[::2] = [re.escape(unicodedata.normalize("NFC", piece)) for piece in pieces[::2]]
    # Where a name could be divided in several ways, the object gets the most of it.
    pieces[1::2] = [
        "[^/]*" if piece[0] == "*" else f"(?P<{piece[1:-1]}>[^/]+{'' if piece == '{object}' else '?'})"
        for piece in pieces[1::2]
    ]
    return re.compile("".join(pieces) + "(/|$)")


def _usable_layout(layout: object) -> object:
    if isinstance(layout, dict):
        raise ValueError('put it in quotes, as in "{object}".')
    if layout:
        layout_pattern(str(layout))
    return layout or ""


Layout = Annotated[str, BeforeValidator(_usable_layout)]


class Crops(Settings):
    rates: Annotated[
        list[Rate], Field(min_length=1), ONE_OR_MANY, AfterValidator(lambda rates: sorted(set(rates)))
    ]
    size: int = Field(ge=8, le=4096)
    quality: int = Field(ge=1, le=100)


class Split(Settings):
    test_fraction: float = Field(gt=0, lt=1)
    seed: Seed
