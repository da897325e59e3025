"""The whole build against other decoders and the authors' recipe: python -m benchmarks.extraction FOLDER"""

import argparse
import shutil
import statistics
import subprocess
from collections import defaultdict
from functools import partial
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pyarrow.parquet as pq

from benchmarks import extraction_peers as peers
from benchmarks.measure import DATA, cost_of, forget_builds, interleave, print_table, ratio
from objectplay.cli import app
from objectplay.core.files import write_csv
from objectplay.pipeline.media.crop import to_jpeg
from objectplay.pipeline.media.decode import decode_sparsely
from objectplay.pipeline.media.inspect import inspect_video

CLIPS = [DATA / "clips" / name for name in ("cups.mp4", "blocks.mp4", "coffee.mp4")]
IBBP = "bframes=2:b-adapt=0:b-pyramid=none"
CODINGS = {
    "IBBP, GOP 15": f"{IBBP}:keyint=15",
    "IBBP, GOP 30": f"{IBBP}:keyint=30",
    "P only": "bframes=0:keyint=30",
}
PEERS = {"OpenCV": peers.opencv, "PyAV": peers.pyav, "torchcodec": peers.torchcodec, "decord": peers.decord}


def make_video(path: Path, coding: str) -> Path:
    """20 s of real footage as 1080p at 14 Mbit/s, with a sensor's grain."""
    if not path.exists():
        picture = "concat=n=2,scale=1920:1080,noise=alls=5:allf=t"
        options = ["-b:v", "14M", "-maxrate", "14M", "-bufsize", "14M", "-preset", "veryfast", "-an"]
        command = ["-i", CLIPS[0], "-i", CLIPS[1], "-filter_complex", picture, *options]
        command += ["-x264-params", f"{coding}:scenecut=0", path]
        subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *command], check=True)
    return path


def make_phone_video(path: Path) -> Path:
    """6 s of the same as a phone records it: 4K HEVC in 10-bit HLG, at 25 Mbit/s."""
    if not path.exists():
        to_hlg = "zscale=tin=bt709:pin=bt709:min=bt709:t=arib-std-b67:p=bt2020:m=bt2020nc:npl=203"
        picture = f"scale=3840:2160,noise=alls=4:allf=t,{to_hlg},format=yuv420p10le"
        command = [
            "-i",
            CLIPS[0],
            "-t",
            "6",
            "-vf",
            picture,
            "-c:v",
            "libx265",
            "-preset",
            "superfast",
            "-an",
        ]
        command += [
            "-b:v",
            "25M",
            "-x265-params",
            "keyint=30:scenecut=0:bframes=3:b-adapt=0:log-level=error",
            path,
        ]
        subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *command], check=True)
    return path


def prepare(folder: Path, videos: list[Path]) -> None:
    """Link the videos, and give each a box a second, of Toybox's usual sizes."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "videos").mkdir(parents=True)
    random, rows = np.random.default_rng(0), []
    for number, video in enumerate(videos):
        (folder / f"videos/{number}.mp4").symlink_to(video)
        found = inspect_video(video)
        for frame in range(0, len(found.ticks()), 30):
            box = random.uniform([400, 100, 400, 300], [750, 400, 850, 680]) * found.height / 1080
            rows.append([f"{number}.mp4", "toy", 1, frame, *box.round()])
    write_csv(
        folder / "boxes.csv", ["video", "class", "object", "frame", "left", "top", "width", "height"], rows
    )


def build(folder: Path, workers: int = 1) -> None:
    forget_builds(folder)
    paths = [f"{folder}/videos", f"--boxes={folder}/boxes.csv", f"--out={folder}/shards"]
    settings = "-Scrops={rates: [1, 3], size: 224, quality: 95}"
    app(["build", *paths, f"--workers={workers}", settings], standalone_mode=False)


def compare(folder: Path, rounds: int) -> dict[str, list[float]]:
    build(folder)
    by_frame, by_step = defaultdict(dict), defaultdict(lambda: defaultdict(dict))
    for rate in (1, 3):
        for row in pq.read_table(folder / f"shards/{rate}fps/samples.parquet").to_pylist():
            video = folder / "videos" / row["video"]
            by_frame[video][row["frame"]] = by_step[video][rate][row["step"]] = row["crop"]
    probes = {video: inspect_video(video) for video in by_frame}

    def with_peer(decode) -> None:
        with (folder / "peer.bin").open("wb") as out:
            for video, crops in by_frame.items():
                for frame, image in zip(sorted(crops), decode(video, sorted(crops)), strict=True):
                    left, top, width, height = crops[frame]
                    out.write(to_jpeg(image[top : top + height, left : left + width], 224, 95))

    work = {
        "objectplay": partial(build, folder),
        "limit": lambda: [0 for v in probes for _ in decode_sparsely(v, probes[v], sorted(by_frame[v]), 1)],
        **{name: partial(with_peer, decode) for name, decode in PEERS.items()},
        "authors": lambda: [peers.authors(video, crops, folder / "dump") for video, crops in by_step.items()],
    }
    for decode in PEERS.values():  # so that no import is timed
        next(decode(folder / "videos/0.mp4", [0]))
    return interleave({name: lambda job=job: cost_of(job).cpu_seconds for name, job in work.items()}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute(), help="keeps the test videos")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    sets = {
        name: [make_video(arguments.folder / f"{number}.mp4", coding)] * 2
        for number, (name, coding) in enumerate(CODINGS.items())
    }
    sets["4K HEVC HDR"] = [make_phone_video(arguments.folder / "phone.mp4")] * 2
    folder, rows = arguments.folder / "work", []
    for name, videos in (sets | {"real clips": CLIPS}).items():
        prepare(folder, videos)
        cpu = compare(folder, arguments.rounds)
        ours = cpu.pop("objectplay")
        each = f"{statistics.median(ours) / len(videos):.2f}"
        rows.append([name, each, *(f"{ratio(theirs, ours):.2f}×" for theirs in cpu.values())])
    print_table(["Video", "CPU s a video", *cpu], rows)

    prepare(folder, sets["IBBP, GOP 15"] * 2)
    by_workers = {str(n): lambda n=n: cost_of(partial(build, folder, n)).seconds for n in (1, 2)}
    print(f"Two workers are {ratio(*interleave(by_workers, arguments.rounds).values()):.2f}× as fast as one.")


if __name__ == "__main__":
    main()
