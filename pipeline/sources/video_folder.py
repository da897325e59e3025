"""The video folder: which videos it holds, which one a box file means, and what their paths say."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, takewhile
from operator import eq
from pathlib import PurePosixPath

from objectplay.core.console import say
from objectplay.core.errors import UserError, suggest
from objectplay.core.file_names import VIDEO_SUFFIX
from objectplay.core.locations import Location, entries, relative
from objectplay.pipeline.media.frame_folder import is_picture
from objectplay.pipeline.settings import Task
from objectplay.pipeline.sources.layout import (
    MASK_TREES,
    PICTURE_TREES,
    PICTURES_OF_A_SEQUENCE,
    Labels,
    labels_by_folder,
    labels_of,
    own_parts,
)

# Hidden files, uCO3D's masks, and what Synology, macOS and Windows leave in a folder.
_SKIPPED = re.compile(
    r"\..*|mask_video\.mkv|@eaDir|__MACOSX|\$RECYCLE\.BIN|System Volume Information|lost\+found"
)
# Their pictures are not frames. A video file in one still counts, as face masks are objects too.
_OF_MASKS = re.compile(r"masks|.*_masks|depths|Annotations(_unsupervised)?")
MAX_CANDIDATES_LISTED = 10


class VideoFolder:
    """Videos are named by their paths within it. It is listed only when a name is not such a path."""

    def __init__(self, root: Location, layout: str = "", task: Task = "classes") -> None:
        self.root, self.layout, self.task = root, layout, task
        self.labelled: set[str] = set()  # the videos whose paths have been asked for labels

    @cached_property
    def names(self) -> list[str]:
        """Every video: the files with a video's suffix, and the folders of pictures."""
        passed_over: list[Location] = []
        paths = _walk(self.root, (), passed_over, every_picture=self.task == "objects")
        found = sorted(relative(path, self.root).as_posix() for path in paths)
        if passed_over:
            say(
                f"The pictures in {len(passed_over):,} folders, such as {passed_over[0]}, are not used: "
                "they lie among videos, or alone. `task: objects` reads them as photographs."
            )
        if found == ["."]:
            raise UserError(
                f"{self.root} holds frames. Give the folder above it: a folder of frames is one video."
                if self.task == "classes"
                else f"{self.root} holds photographs. Put those of each object in a folder of its name."
            )
        if "." in found:
            found.remove(".")
            say(f"The photographs directly in {self.root} are left out, as no folder names their object.")
        return found

    def labels(self, video: str) -> Labels:
        if self.task == "objects" and not self.layout:
            labels = labels_by_folder(stem(video), is_file=stem(video) != video)
        else:
            labels = labels_of(stem(video), self.layout)
        self.labelled.add(video)
        return labels

    def is_alone(self, video: str) -> bool:
        return self._videos_in[PurePosixPath(video).parent] == 1

    @cached_property
    def _videos_in(self) -> Counter[PurePosixPath]:
        return Counter(PurePosixPath(video).parent for video in self.names)

    def exact(self, name: str) -> str | None:
        """The name as the disk spells it. macOS stores an accent apart from its letter; others do not."""
        spellings = [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
        return next((spelling for spelling in spellings if (self.root / spelling).exists()), None)

    def matches(self, name: str) -> list[str]:
        """The videos whose paths end most like `name`, which may be a path on another machine.

        A name without a video's suffix matches any, and a data set's sequence stands for its pictures.
        """
        parts = _comparable(name)
        candidates = self._by_last_part.get(parts[-1] if parts else "", [])
        shared = [sum(takewhile(bool, map(eq, parts[::-1], own[::-1]))) for _, own in candidates]
        most = max(shared, default=0)
        # One path must end with the whole of the other: train/a.mp4 is not test/a.mp4.
        best = [
            (video, own)
            for (video, own), count in zip(candidates, shared, strict=True)
            if count == most and (count in (len(parts), len(own)) or name.startswith("/"))
        ]
        whole = [video for video, own in best if len(own) == most > 1]
        return sorted(set(whole or [video for video, _ in best]))

    def find(self, where: str, *names: str, altered: str = "", remedy: str = "") -> str:
        """The one video that the first fitting name means, or an error that lists the candidates.

        `altered` is tried last: a file's name, of which a tool may have changed the case, spaces and signs.
        """
        tries = chain(
            ((name, self.matches(name)) for name in filter(None, names)),
            ((altered, self._by_plain_name.get(plain(altered), [])) for plain in _PLAIN if altered),
        )
        for name, found in tries:
            if len(found) == 1:
                return found[0]
            if found:
                raise UserError(f"{where}: {ambiguous(name, found)}")
        name = next(filter(None, names), altered)
        hint = suggest(PurePosixPath(name).name, (PurePosixPath(video).name for video in self.names))
        raise UserError(f"{where}: {self.root} has no video named {name}. {hint or remedy}".rstrip())

    @cached_property
    def _by_plain_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for video in self.names:
            names = (PurePosixPath(video).name, own_parts(stem(video))[-1])
            for key in {plain(name) for name in names for plain in _PLAIN}:
                index[key].append(video)
        return index

    @cached_property
    def _by_last_part(self) -> dict[str, list[tuple[str, list[str]]]]:
        index = defaultdict(list)
        for video in self.names:
            # Some tools put _ for a space in the names of uploaded files.
            for alias in {video, video.replace(" ", "_"), stem(video), "/".join(own_parts(stem(video)))}:
                parts = _comparable(alias)
                index[parts[-1]].append((video, parts))
        return index


def stem(video: str) -> str:
    return VIDEO_SUFFIX.sub("", video)


def ambiguous(name: str, videos: list[str]) -> str:
    more = len(videos) - MAX_CANDIDATES_LISTED
    listed = ", ".join(videos[:MAX_CANDIDATES_LISTED]) + (f" and {more:,} more" if more > 0 else "")
    return f"{name} could be any of {listed}. Give its path within the video folder, or rename the videos."


def _uploaded(name: str) -> str:
    """What Django, on which Label Studio and CVAT run, makes of an uploaded file's name."""
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFC", name).strip().replace(" ", "_"))


def _folded(name: str) -> str:
    """Likewise in lower case and without accents. The slash keeps it apart from any name as uploaded."""
    return "/" + _uploaded(re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))).casefold()


_PLAIN = (_uploaded, _folded)


def _comparable(name: str) -> list[str]:
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return [part.strip() for part in parts if part not in ("", ".")]


def _walk(
    folder: Location, above: tuple[Location, ...], passed_over: list[Location], *, every_picture: bool
) -> Iterator[Location]:
    if (real := folder.resolve()) in above:  # a link back up
        return
    within = [entry for entry in entries(folder) if not _SKIPPED.fullmatch(entry.name)]
    folders = [entry.name for entry in within if entry.is_dir()]
    # A link whose target is gone counts, so that it is reported.
    videos = [folder / e.name for e in within if VIDEO_SUFFIX.search(e.name) and not e.is_dir()]
    # Beside a sequence's pictures lie other pictures of it, such as depth maps.
    sequence = [name for name in folders if name in PICTURES_OF_A_SEQUENCE and _holds_frames(folder / name)]
    of_masks = MASK_TREES if set(folders) & set(PICTURE_TREES) else ()
    for name in folders:
        has_frames = name in sequence if sequence else not (name in of_masks or _OF_MASKS.fullmatch(name))
        below = _walk(
            folder / name, (*above, real), passed_over if has_frames else [], every_picture=every_picture
        )
        videos += (path for path in below if has_frames or not path.is_dir())
    if pictures := sum(is_picture(entry.name) for entry in within):
        (videos if every_picture or (pictures > 1 and not videos) else passed_over).append(folder)
    yield from videos


def _holds_frames(folder: Location) -> bool:
    return sum(is_picture(entry.name) for entry in entries(folder)) > 1
