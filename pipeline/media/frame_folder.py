"""A folder of pictures, as a video."""

import configparser
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from objectplay.core.errors import UserError
from objectplay.core.file_names import named_as_image
from objectplay.core.files import digest, fingerprint
from objectplay.core.locations import Location, entries, fetched, signature
from objectplay.core.parallel import stop_if_cancelled
from objectplay.pipeline.video import MAX_SIDE, Orientation, VideoInfo

DEFAULT_RATE = 30
SHAPE_TOLERANCE = 0.02  # by which a frame's aspect ratio may differ from the first one's


def is_picture(name: str) -> bool:
    return named_as_image(name) and not name.startswith(".")


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key by which frame2 comes before frame10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name.casefold()))], name


def frame_names(folder: Location) -> list[str]:
    return sorted((entry.name for entry in entries(folder) if is_picture(entry.name)), key=natural_order)


def fetched_video(source: Location) -> AbstractContextManager[Path]:
    """The video on this disk, be it a file or a folder."""
    return fetched(source, is_picture)


def video_signature(path: Location) -> list[Any] | str:
    """Changes whenever a video does, be it a file or a folder."""
    if not path.is_dir():
        return signature(path)
    return digest([(name, signature(path / name)) for name in frame_names(path)])


def video_fingerprint(path: Path) -> str:
    if not path.is_dir():
        return fingerprint(path)
    return digest([fingerprint(path / name) for name in frame_names(path)])


def rate_of(folder: Location, told: float | None) -> Fraction | None:
    """Frames a second: as told, or as a MOT sequence's seqinfo.ini says."""
    sequence, path = configparser.ConfigParser(), folder.parent / "seqinfo.ini"
    try:
        sequence.read_string(path.read_text("utf-8-sig") if path.is_file() else "")
        rate = told or sequence.getfloat("Sequence", "frameRate", fallback=None)
    except (configparser.Error, ValueError):
        rate = 0
    if rate is None:
        return None
    if not 0.01 <= rate <= 10_000:
        raise UserError(f"{path} gives no usable frameRate. Correct it.")
    return Fraction(rate).limit_denominator(1001)


def inspect_folder(folder: Path, rate: Fraction) -> VideoInfo:
    names = frame_names(folder)
    if not names:
        raise UserError(f"{folder} is a folder without frames. It needs pictures such as JPEG or PNG.")
    height, width = _read_frame(folder / names[0]).shape[:2]
    if max(width, height) > MAX_SIDE:
        raise UserError(f"{folder / names[0]} is {width} × {height}, and the limit is {MAX_SIDE} px a side.")
    return describe_folder(folder, width, height, rate=rate)


def describe_folder(folder: Path, width: int, height: int, *, rate: Fraction) -> VideoInfo:
    names = frame_names(folder)
    content = digest(of_frames := [fingerprint(folder / name) for name in names])
    return VideoInfo(
        size_bytes=sum((folder / name).stat().st_size for name in names),
        fingerprint=content,
        content=content,
        stream=0,
        width=width,
        height=height,
        pixel_aspect=1.0,
        margins=[0, 0, 0, 0],
        orientation=Orientation(),
        colours_mapped=False,
        interlaced=False,
        nominal_fps=str(rate),
        time_base=str(1 / rate),
        first_tick=0,
        intervals=[[1, len(names) - 1]],
        keyframes=[],
        markers=[one[:16] for one in of_frames],
    )


def _read_frame(path: Path) -> np.ndarray:
    """Its BGR pixels."""
    from objectplay.core.image_files import decode  # video files do without Pillow

    image = decode(path, MAX_SIDE)
    return np.frombuffer(image.tobytes("raw", "BGR"), np.uint8).reshape(image.height, image.width, 3)


def read_frames(folder: Path, info: VideoInfo, wanted: Sequence[int]) -> Iterator[av.VideoFrame]:
    names = frame_names(folder)
    if len(names) != len(info.ticks()):
        raise UserError(f"{folder}: has changed since it was scanned. Run the command again.")
    for number in wanted:
        stop_if_cancelled()
        picture = _read_frame(folder / names[number])
        height, width = picture.shape[:2]
        if abs(width * info.height / (height * info.width) - 1) > SHAPE_TOLERANCE:
            raise UserError(
                f"{folder / names[number]} is {width} × {height}, and {names[0]} is {info.width} × "
                f"{info.height}. The frames of one video must have one shape. Photographs of mixed shapes "
                "are read under `task: objects`, without a frame rate."
            )
        yield av.VideoFrame.from_numpy_buffer(picture, format="bgr24")
