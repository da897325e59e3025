"""A folder of photographs. Unlike frames, they may have any mix of sizes and orientations."""

import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from objectplay.core.errors import UserError
from objectplay.core.image_files import decode, upright_size
from objectplay.core.locations import Location
from objectplay.core.parallel import stop_if_cancelled
from objectplay.pipeline.media.frame_folder import (
    describe_folder,
    fetched_video,
    frame_names,
    video_fingerprint,
)
from objectplay.pipeline.video import VideoInfo


def sizes_in(folder: Path) -> list[list[int]]:
    if not (names := frame_names(folder)):
        raise UserError(f"{folder} is a folder without frames or photographs, such as JPEG or PNG files.")
    return [list(upright_size(folder / name)) for name in names]


def camera_was_turned(sizes: list[list[int]]) -> bool:
    """Whether one shape occurs in both portrait and landscape, as it never does among a video's frames."""
    shapes = {round(math.log(width / height), 1) for width, height in sizes}
    return any(shape > 0 and -shape in shapes for shape in shapes)


def describe(folder: Path, sizes: list[list[int]]) -> VideoInfo:
    """They count as one a second."""
    info = describe_folder(folder, *sizes[0], rate=Fraction(1))
    info.photographs = sizes
    return info


def cut_photographs(
    source: Location, info: VideoInfo, numbers: np.ndarray, rectangles: np.ndarray, enough: int
) -> Iterator[np.ndarray]:
    """The BGR pixels of a rectangle of each of these photographs, reduced to no less than `enough`."""
    with fetched_video(source) as folder:
        if video_fingerprint(folder) != info.fingerprint:
            raise UserError(f"{folder}: has changed since it was scanned. Run the command again.")
        names = frame_names(folder)
        for number, size, rectangle in zip(numbers, info.sizes(numbers), rectangles, strict=True):
            stop_if_cancelled()
            image = decode(folder / names[number], math.ceil(enough * size.min() / rectangle[2:].min()))
            left, top, width, height = np.rint(rectangle * np.tile(image.size / size, 2)).astype(int)
            yield np.asarray(image)[top : top + height, left : left + width, ::-1]
