"""Writing H.264 files, for the demo and for previews."""

import subprocess
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import ffmpeg
import imageio_ffmpeg
import numpy as np

from objectplay.core.atomic import atomic
from objectplay.core.errors import UserError


def write_video(path: Path, frames: Iterable[np.ndarray], fps: str) -> None:
    """Encode BGR frames of even width and height."""
    frames = iter(frames)
    first = next(frames)
    size = f"{first.shape[1]}x{first.shape[0]}"
    with atomic(path.absolute()) as partial:
        command = (
            ffmpeg.input("pipe:", format="rawvideo", pix_fmt="bgr24", s=size, framerate=fps)
            .output(str(partial), vcodec="libx264", pix_fmt="yuv420p", preset="superfast", crf=20, threads=1)
            .global_args("-loglevel", "error")
            .compile(imageio_ffmpeg.get_ffmpeg_exe(), overwrite_output=True)
        )
        with suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE) as encoder:
            assert encoder.stdin
            for frame in chain([first], frames):
                encoder.stdin.write(frame.tobytes())
        if encoder.wait():
            raise UserError(f"ffmpeg could not write {path}. Is the disk full?")
