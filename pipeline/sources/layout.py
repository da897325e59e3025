"""Labels from a video's path: CLASS/OBJECT/any.mp4, a shorter form of that, or as a `layout` says."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from objectplay.core.errors import UserError
from objectplay.pipeline.settings import layout_pattern

# What data sets call the pictures within a sequence's folder: MVImgNet and CO3D, MOT, and uCO3D.
PICTURES_OF_A_SEQUENCE = ("images", "img1", "rgb_video")
# Folders that lie side by side and hold the same paths, as DAVIS and MOTS have them.
PICTURE_TREES = ("JPEGImages", "images", "Images", "frames", "videos", "rgb")
MASK_TREES = ("Annotations", "masks", "Masks", "annotations", "instances")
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
    parts = [part for part in parts[:-1] if part.lower() != "images"] + parts[-1:]
    return parts[:-1] if len(parts) > 1 and parts[-1] in PICTURES_OF_A_SEQUENCE else parts


def _tidy(stem: str) -> str:
    return "/".join(part.strip() for part in unicodedata.normalize("NFC", stem).split("/"))


def _folders(stem: str, *, is_file: bool) -> list[str]:
    """Those that a video lies in. A folder of pictures is the last of its own."""
    parts = own_parts(_tidy(stem))
    ends_in_file = is_file and stem.rpartition("/")[2] not in PICTURES_OF_A_SEQUENCE
    return parts[:-1] if ends_in_file and parts[1:] else parts


def labels_by_folder(stem: str, *, is_file: bool) -> Labels:
    """For the task `objects`, where a class is optional: OBJECT.mp4, OBJECT/any or CLASS/OBJECT/any."""
    names = _folders(stem, is_file=is_file)
    return Labels(*names[:2]) if names[1:] else Labels("", names[0])


def labels_of(stem: str, layout: str) -> Labels:
    """`stem` is the video's path within the video folder, without its suffix."""
    stem = _tidy(stem)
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
    if split := _split_folders(paths):
        return split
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


def other_layout_of_objects(videos: Mapping[str, bool]) -> str:
    """Likewise for the task `objects`. Each path comes with whether it is a file's."""
    paths = [_folders(stem, is_file=is_file) for stem, is_file in videos.items()]
    if split := _split_folders(paths):
        return f'{split}. If those folders are objects or classes, say so with "{{object}}" or the like.'
    classes = {parts[0]: parts[1] for parts in paths if parts[1:]}
    if both := sorted(classes.keys() & {parts[0] for parts in paths if not parts[1:]}):
        return (
            f"{both[0]}/ holds the folder {classes[both[0]]}/ beside videos or photographs. If all of it "
            'shows one object, set the layout to "{object}". If it is a class, give each object a folder.'
        )
    return ""


def numbered_layout(stems: Iterable[str]) -> str:
    """The layout of a data set such as ETH-80, whose every path is like cow/cow_01_high. Otherwise empty."""
    matches = [re.fullmatch(r"([^/]+)/\1_(\d{1,3})_[^/_\d]+", stem) for stem in stems]
    objects = Counter(match.groups() for match in matches if match)
    classes = Counter(class_name for class_name, _ in objects)
    fits = matches and all(matches) and min(*objects.values(), *classes.values()) > 1
    return "{class}/{object}_*" if fits else ""


def _split_folders(paths: list[list[str]]) -> str:
    depth = min(map(len, paths), default=0)
    for level, above in enumerate(("", "*/" if depth > 3 else "{class}/")):
        names = {parts[level].lower() for parts in paths if parts[level + 1 :]}
        if names >= {"train", "test"} or (names and names <= _SPLITS):
            layout = above + "{split}/" + "{class}/" * (depth > level + 2) + "{object}"
            return f'{min(names & _SPLITS)}/ looks like a split. Set the layout to "{layout}"'
    return ""
