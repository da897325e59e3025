"""How time and memory grow with the input: python -m benchmarks.growth FOLDER"""

import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image

from benchmarks.measure import cost_of, cost_of_command, print_table
from objectplay.core.files import write_csv
from objectplay.training.data.pairing import find_partners
from objectplay.training.settings import Pairs

HEADER = ["video", "class", "object", "frame", "left", "top", "width", "height"]


def make_video(path: Path, seconds: int) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [
        "-f",
        "lavfi",
        "-i",
        "testsrc2=128x72:30",
        "-t",
        str(seconds),
        "-preset",
        "ultrafast",
        "-g",
        "30",
    ]
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-y", *command, path], check=True)
    return path


def many_rows(folder: Path, videos: int) -> list[list[object]]:
    """Scan with its probes kept, boxes and pairing, for videos of 22 boxes each."""
    profile = "-Sprofiles.toybox={videos: videos, boxes: boxes.csv, image_size: 32, epochs: 0}"
    cost_of_command("objectplay", "init", folder, "-Sprofile=toybox", profile)
    clip = make_video(folder / "videos/0.mp4", 22)
    for number in range(1, videos):
        (folder / f"videos/{number}.mp4").symlink_to(clip)
    rows = ([f"{v}.mp4", v % 12, v // 84, 30 * n, n, 5, 40, 30] for v in range(videos) for n in range(22))
    write_csv(
        folder / "boxes.csv", [*HEADER, "split"], ([*row, "train"] for row in rows)
    )  # as all are one video
    _, scan, _, boxes = (
        cost_of_command("objectplay", "stage", name, cwd=folder)
        for name in ("scan", "scan", "track", "boxes")
    )

    groups, steps = np.divmod(np.arange(videos * 64), 64)
    pairs = Pairs(positive="transform", fps=3, gap=2, mode="range")
    tracemalloc.start()
    pairing = cost_of(lambda: find_partners(groups, steps, pairs).draw(np.random.default_rng(0)))
    pairing = pairing._replace(peak_mb=tracemalloc.get_traced_memory()[1] / 2**20)
    tracemalloc.stop()
    costs = {"scan again": scan, "boxes": boxes, "pairing": pairing}
    return [[f"{name}, {22 * videos:,} rows", cost] for name, cost in costs.items()]


def long_video(folder: Path, seconds: int) -> list[object]:
    make_video(folder / "videos/a.mp4", seconds)
    write_csv(
        folder / "boxes.csv", HEADER, (["a.mp4", "toy", 1, 30 * n, 5, 5, 60, 60] for n in range(seconds))
    )
    command = ["objectplay", "build", "videos", "--boxes=boxes.csv", "--out=shards"]
    return [f"build, one video of {seconds} s", cost_of_command(*command, cwd=folder)]


def large_transfer(folder: Path, frames: int) -> list[object]:
    """CORe50's layout, with an untrained encoder at 32 px."""
    from benchmarks.stand_ins import write_shards

    folder.mkdir()
    Image.effect_noise((128, 128), 20).convert("RGB").save(folder / "frame.png")
    for session, number in np.ndindex(11, 50):
        (parent := folder / f"core50/s{session + 1}/o{number + 1}").mkdir(parents=True)
        for frame in range(frames):
            (parent / f"C_{session + 1:02}_{number + 1:02}_{frame:03}.png").symlink_to(folder / "frame.png")
    untrained = ["-Sprofiles.toybox.epochs=0", "-Sprofiles.toybox.image_size=32"]
    cost_of_command(
        "objectplay", "pretrain", write_shards(folder / "shards", 32), "--out=run", *untrained, cwd=folder
    )
    command = ["objectplay", "transfer", "core50", "--run=run", "--out=results"]
    return [f"transfer, {550 * frames:,} images", cost_of_command(*command, cwd=folder)]


def main(parent: Path) -> None:
    folder = parent / "growth"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    rows = sorted(
        many_rows(folder / "1x", 2_520) + many_rows(folder / "10x", 25_200), key=lambda row: row[0][:4]
    )
    rows += [long_video(folder / f"{seconds}s", seconds) for seconds in (20, 3600)]
    rows += [large_transfer(folder / "transfer", 300)]
    print_table(
        ["Job", "Seconds", "Peak MB"], ([name, f"{c.seconds:.2f}", f"{c.peak_mb:.0f}"] for name, c in rows)
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
