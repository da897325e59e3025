"""A video's frames at the size that the model takes, on the disk, so that they can be read in any order."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import av
import numpy as np

from objectplay.core.locations import Location
from objectplay.core.parallel import stop_if_cancelled
from objectplay.pipeline.media.crop import Cropper, resize
from objectplay.pipeline.media.decode import use_frames
from objectplay.pipeline.video import VideoInfo

SIDE = 384  # the model was trained at 1024, where it is more than ten times as slow
_BYTES = SIDE * SIDE * 3

Pictures = Callable[[int], np.ndarray]  # by place among the frames


@contextmanager
def pictures_of(path: Location, video: VideoInfo, frames: Sequence[int], scratch: Path) -> Iterator[Pictures]:
    cropper = Cropper(video, SIDE)
    with TemporaryFile(dir=scratch) as file:

        def write(decoded: Iterator[av.VideoFrame]) -> None:
            file.seek(0)
            file.writelines(resize(cropper.whole(frame), SIDE).tobytes() for frame in decoded)
            file.flush()

        def read(place: int) -> np.ndarray:
            stop_if_cancelled()
            content = os.pread(file.fileno(), _BYTES, place * _BYTES)
            return np.frombuffer(content, np.uint8).reshape(SIDE, SIDE, 3)

        use_frames(path, video, frames, write)
        yield read
