"""Labels from a video's path: CLASS/OBJECT/any.mp4, CLASS/OBJECT.mp4, or as a profile's `layout` says."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from objectplay.core.errors import UserError
from objectplay.pipeline.settings import layout_pattern

# What data sets call the pictures within a sequence's folder: MVImgNet and CO3D, MOT, and uCO3D.
PICTURES_OF_A_SEQUENCE = ("images", "img1", "rgb_video")
_SPLITS = {"train", "test", "val", "valid", "validation"}
_NUMBERED = re.compile(r"(\D+?)([ _-]?)\d{1,3}")
_GENERIC = re.compile(
    r"c|class|category|label|obj(ect)?|item|instance|img|vid(eo)?|clip|seq(uence)?", re.IGNORECASE
)


class Labels(NamedTuple):
    class_name: str  # empty where the path gives none
    name: str  # of the object, within its class
    split: str = ""
    motion: str = ""


def object_id(class_name: str, name: str) -> str:
    """Unique across classes."""
    return name if not class_name or name.startswith(f"{class_name}_") else f"{class_name}_{name}"


def own_parts(stem: str) -> list[str]:
    """A video's path, without its suffix and without the names that a data set's format dictates."""
    parts = re.sub(r"^JPEGImages/((\d+p|Full-Resolution)/)?", "", stem).split("/")  # DAVIS
    return parts[:-1] if len(parts) > 1 and parts[-1] in PICTURES_OF_A_SEQUENCE else parts


def labels_of(stem: str, layout: str) -> Labels:
    """`stem` is the video's path within the video folder, without its suffix."""
    stem = "/".join(part.strip() for part in unicodedata.normalize("NFC", stem).split("/"))
    if not layout:
        parts = own_parts(stem)
        return Labels(*parts[:2]) if len(parts) > 1 else Labels("", parts[0])
    if not (match := _compiled(layout).match(stem)):
        raise UserError(f"{stem} does not fit the layout {layout}. Move it, or leave it out with `exclude`.")
    found = match.groupdict()
    if (split := found.get("split", "").lower()) not in ("", "train", "test"):
        raise UserError(f"{stem}: by the layout {layout} its split is {found['split']}, not train or test.")
    return Labels(found.get("class", ""), found["object"], split, found.get("motion", ""))


_compiled = cache(layout_pattern)


def other_layout(stems: Iterable[str]) -> str:
    """Why these paths are plainly not CLASS/OBJECT, with the layout that fits. Empty where they may be."""
    paths = [parts for parts in map(own_parts, set(stems)) if len(parts) > 1]
    tops = sorted({parts[0] for parts in paths})
    depth = min(map(len, paths), default=0)
    for level, above in enumerate(("", "*/" if depth > 3 else "{class}/")):
        names = {parts[level].lower() for parts in paths if parts[level + 1 :]}
        if names >= {"train", "test"} or (names and names <= _SPLITS):
            layout = above + "{split}/" + "{class}/" * (depth > level + 2) + "{object}"
            return f'{min(names & _SPLITS)}/ looks like a split. Set the layout to "{layout}"'
    numbered = [_NUMBERED.fullmatch(top) for top in tops]
    if tops and all(match and not _GENERIC.fullmatch(match[1]) for match in numbered):
        layout = f"{{class}}{numbered[0][2]}{{object}}" if numbered[0] and numbered[0][2] else "{object}"
        return f'{tops[0]}/ looks like an object, not a class. Set the layout to "{layout}"'
    first: dict[tuple[str, str], str] = {}
    for class_name, name in sorted(parts for parts in paths if len(parts) == 2):
        # As in cow_01_high, or in red_1. mug/mug_1 and mug/IMG_1 say nothing of the object.
        match = re.fullmatch(r"(\D+\d{1,3})([ _-])\D+", name) or re.fullmatch(
            r"(.*[^\d\W_].*)([ _-])\(?\d{1,2}\)?", name
        )
        own = match[1] if match else name
        says_nothing = own.lower() in (class_name.lower(), class_name.lower()[:-1]) or _GENERIC.fullmatch(own)
        if match and not says_nothing and (other := first.get((class_name, own))):
            return (
                f"{class_name}/{other} and {class_name}/{name} look like videos of one object. Put them in "
                f'one folder, or set the layout to "{{class}}/{{object}}{match[2]}*"'
            )
        first[class_name, own] = name
    return ""
