"""Every stage and command at Toybox's size: its real boxes, with 2,520 small stand-in videos.

python -m benchmarks.rehearsal FOLDER
"""

import csv
import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from benchmarks.measure import DATA, cost_of, cost_of_command, forget_builds, print_table
from objectplay.core.files import read_json
from objectplay.jobs import launch
from objectplay.pipeline.sources import toybox

BOXES = [DATA / "toybox/toybox_rot_frames_fixed.csv", DATA / "toybox/toybox_fps1_1080p_hodge_bbox.csv"]


def make_videos(folder: Path) -> None:
    """IBBP at 29.97 fps and 256 × 144, each as long as its boxes need."""
    last = {}
    for path in BOXES:
        for row in csv.DictReader(path.read_text().splitlines()):
            last[row["ca"], int(row["no"]), row["tr"]] = int(row["fr"])
    folder.mkdir(parents=True)
    made: dict[tuple[int, bool], Path] = {}
    for (class_name, number, motion), fr in last.items():
        stem = f"{class_name}_{number:02}_pivothead"
        path = folder / toybox.CLASSES[class_name][0] / stem / f"{stem}_{motion}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        tested = number in toybox.CLASSES[class_name][1]  # no video may be in both splits
        if made.setdefault((fr, tested), path) != path:
            shutil.copy(made[fr, tested], path)
            continue
        frames = int(toybox.source_frame(np.array(fr), Fraction(30000, 1001))) + 20
        command = [
            "-f",
            "lavfi",
            "-i",
            f"testsrc2=256x144:30000/1001,hue=h={90 * tested}",
            "-frames",
            str(frames),
            "-preset",
            "superfast",
        ]
        command += ["-crf", "30", "-x264-params", "bframes=2:b-adapt=0:b-pyramid=none:keyint=15", str(path)]
        subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *command], check=True)


def train(shards: Path, started: float) -> None:
    """In a process of its own: the first step, then an epoch's images, then more steps with them kept."""
    launch.import_torch()  # as the command does
    from objectplay.jobs.train import load_backbone
    from objectplay.params import load
    from objectplay.training import hardware
    from objectplay.training.data.batches import Batches
    from objectplay.training.data.shards import Shards
    from objectplay.training.engine.ranks import Ranks
    from objectplay.training.engine.trainer import Trainer

    params = load(["profile=toybox", "pairs.fps=3", "pairs.gap=0.67"])
    settings = params.pretraining
    batches = Batches(Shards(shards, 3), settings)
    trainer = Trainer(batches, load_backbone(params), settings, hardware.choose_hardware(), Ranks())

    def steps(count: int) -> None:
        with suppress(StopIteration):
            trainer.epoch(0, iter(range(count - 1)).__next__)

    print(f"Ready to train after {time.time() - started:.1f} s")
    steps(1)
    print(
        f"First step of {len(batches.samples):,} images at 224 px: done after {time.time() - started:.1f} s"
    )
    print(f"An epoch's pairs: {1000 * cost_of(lambda: batches.of_epoch(1)).seconds:.0f} ms")
    places = batches.of_epoch(0).reshape(batches.per_epoch, -1)
    seconds = cost_of(lambda: sum(map(len, trainer.images.batches(places)))).seconds
    print(f"An epoch's images, without the model: {places.size / seconds:,.0f} a second")
    steps(3)
    print(f"Peak host memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


def main(folder: Path) -> None:
    if not (folder / "videos").exists():
        make_videos(folder / "videos")
    work = folder / "workspace"
    shutil.rmtree(work, ignore_errors=True)
    forget_builds(work.parent)
    profile = f"{{videos: {folder}/videos, boxes: [{BOXES[0]}, {BOXES[1]}], image_size: 32, epochs: 0}}"
    commands = {
        "objectplay --help": "objectplay --help",
        **{
            f"dvc repro -s {stage}": f"dvc repro -q -s {stage}"
            for stage in ("scan", "track", "boxes", "extract", "shard")
        },
        "dvc repro: untrained encoder and evaluation, 32 px": "dvc repro -q",
        "dvc repro, nothing to do": "dvc repro -q",
        "objectplay pairs, 3 fps": "objectplay pairs data/shards -S pairs.fps=3",
        "objectplay preview --video": "objectplay preview --video cat_04_pivothead_rxplus.mp4",
    }
    cost_of_command("objectplay", "init", work, "-Sprofile=toybox", f"-Sprofiles.toybox={profile}")
    costs = {name: cost_of_command(*command.split(), cwd=work) for name, command in commands.items()}
    rows = ([name, f"{cost.seconds:.2f}", f"{cost.peak_mb:.0f}"] for name, cost in costs.items())
    print_table(["Command", "Seconds", "Peak MB"], rows)
    for rate, counts in read_json(work / "data/counts.json")["samples"].items():
        print(f"{rate}: {counts['all']:,} samples, {counts['test']:,} test", flush=True)
    for _ in ("with the shards still to be hashed", "again"):
        subprocess.run(
            [sys.executable, "-m", __spec__.name, work / "data/shards", str(time.time())], check=True
        )


if __name__ == "__main__":
    train(Path(sys.argv[1]), float(sys.argv[2])) if sys.argv[2:] else main(Path(sys.argv[1]).absolute())
