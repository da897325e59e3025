"""Clips whose pixels spell their frame number, and ffmpeg's own reading of any video."""

import subprocess
from fractions import Fraction

import cv2
import ffmpeg
import imageio_ffmpeg
import numpy as np

from objectplay.pipeline.media.crop import Cropper
from objectplay.pipeline.media.decode import CannotSkip, decode_plainly, decode_sparsely
from objectplay.pipeline.media.inspect import inspect_video

FFMPEG = imageio_ffmpeg.get_ffmpeg_exe()
WIDTH, HEIGHT = 160, 96
PANEL = (40, 16, 64, 64)  # off centre: a 4 × 4 grid, with twelve bits above a row of colours
COLOURS = [(40, 40, 200), (40, 180, 40), (200, 60, 40), (60, 190, 210)]
IBBP = "bframes=2:b-adapt=0:b-pyramid=none:scenecut=0"
VP9 = {"vcodec": "libvpx-vp9", "cpu-used": 5}
AV1 = {"vcodec": "libaom-av1", "cpu-used": 8, "usage": "realtime"}


def x264(params, **options):
    return {"x264-params": params, **options}


def x265(params, **options):
    return {"vcodec": "libx265", "x265-params": f"log-level=0:pools=none:{params}", **options}


def numbered(number, seed=0):
    texture = np.random.default_rng(seed).integers(40, 215, (12, 20, 3), np.uint8)
    image = np.roll(cv2.resize(texture, (WIDTH, HEIGHT)), number, axis=1)
    cells = [(235 if number >> bit & 1 else 20,) * 3 for bit in range(12)] + COLOURS
    left, top, side, _ = PANEL
    panel = np.array(cells, np.uint8).reshape(4, 4, 3).repeat(side // 4, 0).repeat(side // 4, 1)
    image[top : top + side, left : left + side] = panel
    return image


def cells_of(crop):
    """The colour in the middle of each cell, in a 64 px crop of the panel."""
    return crop.reshape(4, 16, 4, 16, 3)[:, 4:12, :, 4:12].mean(axis=(1, 3)).reshape(16, 3)


def number_in(crop):
    return sum(1 << bit for bit, cell in enumerate(cells_of(crop)[:12]) if cell.mean() > 128)


def encode(path, frames, fps="30000/1001", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = np.stack(list(frames))
    size = f"{frames.shape[2]}x{frames.shape[1]}"
    source = ffmpeg.input("pipe:", format="rawvideo", pix_fmt="bgr24", s=size, framerate=fps)
    output = source.output(str(path), **{"vcodec": "libx264", "pix_fmt": "yuv420p", "threads": 1} | options)
    output.run(FFMPEG, input=frames.tobytes(), quiet=True, overwrite_output=True)
    return path


def make_clip(path, count=70, seed=0, **options):
    return encode(path, (numbered(number, seed) for number in range(count)), **options)


def run_ffmpeg(*arguments):
    command = [FFMPEG, "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def ffmpeg_frames(path, *options, stream=0):
    """Every frame, upright, and its seconds from the first."""
    as_they_come = ["-i", path, "-map", f"0:v:{stream}", *options]
    as_they_come += ["-fps_mode", "passthrough", "-enc_time_base", "demux"]
    lines = run_ffmpeg(*as_they_come, "-f", "framecrc", "-").decode().splitlines()
    header = dict(line.split(": ") for line in lines if line.startswith("#"))
    ticks = [int(line.split(",")[2]) for line in lines if not line.startswith("#")]
    width, height = map(int, header["#dimensions 0"].split("x"))
    pixels = run_ffmpeg(*as_they_come, "-f", "rawvideo", "-pix_fmt", "bgr24", "-")
    seconds = [float((tick - ticks[0]) * Fraction(header["#tb 0"])) for tick in ticks]
    return np.frombuffer(pixels, np.uint8).reshape(-1, height, width, 3), seconds


def our_frames(path, wanted):
    """Whole frames, decoded as the extract stage does it."""
    found = inspect_video(path)
    try:
        frames = list(decode_sparsely(path, found, wanted, threads=1))
    except CannotSkip:
        frames = list(decode_plainly(path, found, wanted))
    return np.stack([Cropper(found).cut(frame, (0, 0, found.width, found.height)) for frame in frames])


def assert_same_frames(path, truth, wanted):
    """As many frames as `truth`, and its pixels but for rounding in the conversion to RGB."""
    assert len(inspect_video(path).ticks()) == len(truth)
    ours = our_frames(path, wanted)
    assert ours.shape == truth[wanted].shape
    assert np.abs(ours.astype(int) - truth[wanted]).max() <= 3
