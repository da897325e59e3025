"""Box files, each format in a module of its own. To add one, write a `Source` and list it in SOURCES."""

from collections.abc import Sequence
from importlib import import_module
from itertools import groupby
from typing import Protocol, cast

from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.sources.annotation import Annotation
from objectplay.pipeline.sources.other_formats import explained
from objectplay.pipeline.sources.video_folder import VideoFolder

# A file belongs to the first that recognises it. The box table comes last, as it takes any file.
SOURCES = ("mot", "cvat", "label_studio", "toybox", "table")


class Source(Protocol):
    """What a format's module defines."""

    NAME: str  # as index.json and messages give it
    CREDIT: str  # for the data card, if the format belongs to one data set; else empty

    def recognises(self, path: Location) -> bool:
        """Whether the file is in this format."""

    def read(self, paths: Sequence[Location], videos: VideoFolder, problems: list[str]) -> list[Annotation]:
        """An annotation for each object in each video. A fault is added to `problems`, with its place."""


def read_annotations(
    paths: Sequence[Location], videos: VideoFolder, problems: list[str], *, apart: bool
) -> tuple[list[Source], list[Annotation]]:
    """The formats of these box files, and their annotations in the order of the files.

    With `apart`, no annotation joins the rows of two files.
    """
    known = [cast(Source, import_module(f"{__name__}.{name}")) for name in SOURCES]
    formats = {}
    for path in paths:
        try:
            if not path.is_file():
                raise UserError(f"{path}: no such box file. Correct the path, or give auto, whole or masks.")
            formats[path] = next(source for source in known if source.recognises(path))
        except UserError as error:
            problems.append(explained(path, error))
    first = {source: path for path, source in reversed(formats.items())}
    if len(first) > 1 and any(source.CREDIT for source in first):  # a data set's own clock, split and credit
        kinds = (f"{path} is in the {source.NAME} format" for source, path in reversed(first.items()))
        problems.append(f"{' and '.join(kinds)}. Use one kind.")
    found = []
    for (source, _), alike in groupby(formats, lambda path: (formats[path], apart and path)):
        found += source.read(list(alike), videos, problems)
    return list(dict.fromkeys(formats.values())), found
