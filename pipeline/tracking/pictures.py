"""A video's frames at the size that the model takes, on the disk, so that they can be read in any order."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

import numpy as np

from objectplay.core.locations import Location
from objectplay.core.parallel import stop_if_cancelled
from objectplay.pipeline.media.crop import Cropper, resize
from objectplay.pipeline.media.decode import use_frames
from objectplay.pipeline.video import VideoInfo

SIDE = 384  # the model was trained at 1024, where it is over ten times as slow
_BYTES = SIDE * SIDE * 3

Result = TypeVar("Result")
Pictures = Callable[[int], np.ndarray]  # by place among the frames


def use_whole_frames(
    path: Location,
    video: VideoInfo,
    frames: Sequence[int],
    side: int,
    use: Callable[[Iterator[np.ndarray]], Result],
) -> Result:
    """As `use_frames`, for photographs too. The pictures are BGR, and large enough for `side`."""
    if video.photographs:
        from objectplay.pipeline.media.photographs import cut_photographs  # videos do without Pillow

        rectangles = np.pad(video.sizes(list(frames)), ((0, 0), (2, 0)))
        return use(cut_photographs(path, video, np.array(frames), rectangles, side))
    cropper = Cropper(video, side)
    return use_frames(path, video, frames, lambda decoded: use(map(cropper.whole, decoded)))


@contextmanager
def pictures_of(path: Location, video: VideoInfo, frames: Sequence[int], scratch: Path) -> Iterator[Pictures]:
    with TemporaryFile(dir=scratch) as file:

        def write(wholes: Iterator[np.ndarray]) -> None:
            file.seek(0)
            file.writelines(resize(whole, SIDE).tobytes() for whole in wholes)
            file.flush()

        def read(place: int) -> np.ndarray:
            stop_if_cancelled()
            content = os.pread(file.fileno(), _BYTES, place * _BYTES)
            return np.frombuffer(content, np.uint8).reshape(SIDE, SIDE, 3)

        use_whole_frames(path, video, frames, SIDE, write)
        yield read
