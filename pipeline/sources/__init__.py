"""Box files, each format in a module of its own. To add one, write a `Source` and list it in SOURCES."""

from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from objectplay.core.errors import UserError
from objectplay.pipeline.sources.annotation import Annotation

# A file belongs to the first that recognises it. The box table comes last, as it takes any file.
SOURCES = ("toybox", "table")


class Source(Protocol):
    """What a format's module defines."""

    NAME: str  # as index.json and messages give it
    CREDIT: str  # for the data card, if the format belongs to one data set; else empty

    def recognises(self, path: Path) -> bool:
        """Whether the file is in this format."""

    def read(self, paths: Sequence[Path], videos: Path, problems: list[str]) -> list[Annotation]:
        """An annotation for each object in each video. A fault is added to `problems`, with its place."""


def read_annotations(
    paths: Sequence[Path], videos: Path, problems: list[str]
) -> tuple[Source, list[Annotation]]:
    """The format of these box files, and their annotations in order of video and object."""
    sources = {name: cast(Source, import_module(f"{__name__}.{name}")) for name in SOURCES}
    files = defaultdict(list)
    for path in paths:
        try:
            files[next(name for name in SOURCES if sources[name].recognises(path))].append(path)
        except UserError as error:
            problems.append(str(error))
    if len(files) > 1:
        kinds = (f"{alike[0]} is in the {sources[name].NAME} format" for name, alike in files.items())
        problems.append(f"{' and '.join(kinds)}. Use one kind.")
    found = [one for name, alike in files.items() for one in sources[name].read(alike, videos, problems)]
    return sources[next(iter(files), SOURCES[-1])], sorted(found, key=lambda one: (one.video, one.object))
