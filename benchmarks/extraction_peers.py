"""The other ways to extract. Each is handed the frames and crops, and decodes on one thread."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import imageio_ffmpeg
import numpy as np


def opencv(video: Path, frames: list[int]) -> Iterator[np.ndarray]:
    capture, wanted = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), set(frames)
    for number in range(frames[-1] + 1):
        capture.grab()
        if number in wanted:
            yield capture.retrieve()[1]


def pyav(video: Path, frames: list[int]) -> Iterator[np.ndarray]:
    converter, wanted = av.video.reformatter.VideoReformatter(), set(frames)
    with av.open(video) as file:
        file.streams.video[0].codec_context.thread_count = 1
        for number, frame in zip(range(frames[-1] + 1), file.decode(video=0), strict=False):
            if number in wanted:
                yield converter.reformat(frame, format="bgr24", threads=1).to_ndarray()


def torchcodec(video: Path, frames: list[int]) -> Iterator[np.ndarray]:
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(video, dimension_order="NHWC", num_ffmpeg_threads=1, seek_mode="approximate")
    for number in frames:
        yield decoder[number].numpy()


def decord(video: Path, frames: list[int]) -> Iterator[np.ndarray]:
    from decord import VideoReader

    reader, position = VideoReader(str(video), num_threads=1), 0
    for number in frames:
        if number > position:
            reader.skip_frames(number - position)
        yield reader.next().asnumpy()
        position = number + 1


def authors(video: Path, crops_by_rate: dict[int, dict[int, list[int]]], scratch: Path) -> None:
    """Dump full frames as JPEGs at 6 fps, then read them back once for each rate."""
    scratch.mkdir()
    dump = ["-v", "error", "-threads", "1", "-i", video, "-r", "6", "-threads", "1", scratch / "%04d.jpg"]
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), *dump], check=True)
    for rate, crops in crops_by_rate.items():
        for step, (left, top, width, height) in crops.items():
            image = cv2.imread(str(scratch / f"{1 + 6 * step // rate:04}.jpg"))
            crop = image[top : top + height, left : left + width]
            cv2.imencode(".jpg", cv2.resize(crop, (224, 224), interpolation=cv2.INTER_CUBIC))
    shutil.rmtree(scratch)
