"""The settings of the pipeline's stages. params.yaml describes each."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator

from objectplay.core.errors import UserError
from objectplay.core.locations import Location, in_workspace, location
from objectplay.core.settings import ANY_CASE, ONE_OR_MANY, Seed, Settings

Rate = Annotated[int, Field(ge=1, le=240)]
# What is asked of an image: the class of an object that was never seen, or which of the filmed objects it is.
Task = Literal["classes", "objects"]

# In place of a box file: where the boxes of the videos that no file names come from.
KEYWORDS = ("auto", "whole", "masks")
TRACKER = "facebook/sam2.1-hiera-tiny"
LAYOUT_FIELDS = ("class", "object", "split", "motion")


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


def _location(typed: Any) -> Location:
    try:
        return location(typed)
    except TypeError:
        raise ValueError(f"give a path or a URL, not {typed!r}. Put a number in quotes.") from None
    except UserError as error:
        raise ValueError(error) from None


UserLocation = Annotated[Location, PlainValidator(_location), PlainSerializer(str)]


def _box_file(path: Location) -> Location:
    """In an experiment's copy, git's file is the one that there was when the run was queued."""
    return (
        path if str(path) in KEYWORDS or not isinstance(path, Path) or path.exists() else in_workspace(path)
    )


def _model_or_folder(name: str) -> str:
    folder = in_workspace(Path(name).expanduser())
    return str(folder) if folder.is_dir() else name


class Inputs(Settings):
    """The videos and box files to build from, as a profile or the command line names them."""

    task: Annotated[Task, ANY_CASE] = "classes"
    videos: Annotated[UserLocation, AfterValidator(in_workspace)]
    boxes: Annotated[
        list[Annotated[UserLocation, AfterValidator(_box_file)]], Field(min_length=1), ONE_OR_MANY
    ]
    exclude: Annotated[list[str], ONE_OR_MANY] = Field(default_factory=list)
    credit: Annotated[str, BeforeValidator(lambda text: text or "")] = ""
    layout: Layout = ""
    frame_rate: float | None = Field(None, ge=0.01, le=10_000)
    tracker: Annotated[str, Field(min_length=1), AfterValidator(_model_or_folder)] = TRACKER

    @property
    def keyword(self) -> str:
        found = sorted({str(path) for path in self.boxes} & set(KEYWORDS))
        if len(found) > 1:
            raise UserError(f"boxes: give {' or '.join(found)}, not both.")
        return "".join(found)

    @property
    def box_files(self) -> list[Location]:
        return [path for path in self.boxes if str(path) not in KEYWORDS]


class Crops(Settings):
    rates: Annotated[
        list[Rate], Field(min_length=1), ONE_OR_MANY, AfterValidator(lambda rates: sorted(set(rates)))
    ]
    size: int = Field(ge=8, le=4096)
    quality: int = Field(ge=1, le=100)


class Split(Settings):
    test_fraction: float = Field(gt=0, lt=1)
    seed: Seed
