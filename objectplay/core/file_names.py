"""Listing a user's folder, and telling images and videos by their names."""

import os
import re
from pathlib import Path

VIDEO_SUFFIX = re.compile(
    r"\.(mp4|m4v|mov|qt|mkv|webm|avi|3gp|3g2|mts|m2ts|ts|mpg|mpeg|vob|wmv|asf|flv|ogv|mxf|dv|y4m|h26[45]|hevc)$",
    re.IGNORECASE,
)
# A file that is named so is taken for an image unopened. If it is none, it counts as unreadable.
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".avif", ".webp", ".gif", ".bmp", ".tga"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"),
)


def visible_files(folder: Path) -> list[str]:
    """Relative to the folder, and sorted. A folder that cannot be listed stands for the files in it."""
    found: list[str] = []
    unlisted: list[OSError] = []
    for parent, children, names in os.walk(folder, onerror=unlisted.append, followlinks=True):
        children[:] = [child for child in children if not child.startswith((".", "__MACOSX"))]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        found += [prefix + name for name in names if name[0] != "."]
    return sorted(found + [Path(error.filename).relative_to(folder).as_posix() for error in unlisted])


def named_as_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)
