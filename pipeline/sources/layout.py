"""Labels from a video's path: CLASS/OBJECT/any.mp4, CLASS/OBJECT.mp4, or as a profile's `layout` says."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

from objectplay.core.errors import UserError
from objectplay.pipeline.settings import layout_pattern

# What data sets call the pictures within a sequence's folder: MVImgNet and CO3D, MOT, and uCO3D.
PICTURES_OF_A_SEQUENCE = ("images", "img1", "rgb_video")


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
