"""Tracking against the true boxes and SAM 2.1 as shipped: python -m benchmarks.tracking FOLDER [PART...]

The parts are accuracy, speed and memory. FOLDER keeps the model's results, so accuracy is tracked once.
"""

import os
import shutil
import sys
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import av
import numpy as np

from benchmarks.measure import DATA, cost_of_command, interleave, print_table, ratio
from objectplay.core.files import read_csv, write_csv
from objectplay.pipeline.media.encode import write_video
from objectplay.pipeline.sampling.geometry import overlap
from objectplay.pipeline.settings import TRACKER

SIDES = ("left", "top", "width", "height")
LAYOUTS = {"handheld": "{class}/{object}", "tracking": "{class}/{object}", "eth80": "{class}/{object}_*"}


@cache
def eth80_splits() -> dict[str, str]:
    return {row["video"]: row["split"] for row in read_csv(DATA / "eth80/boxes.csv")}


def part_of(video: str) -> str:
    """The settings were chosen on the six clips, and on some of ETH-80's training objects."""
    return f"ETH-80, {eth80_splits()[video]}" if video in eth80_splits() else video.split("/")[0]


def boxes_in(path: Path) -> dict[tuple[str, int], np.ndarray | None]:
    return {
        (row["video"], int(row["frame"])): np.array([row[s] for s in SIDES], float) if row["left"] else None
        for row in read_csv(path)
    }


def first_boxes(name: str, out: Path) -> Path:
    rows = [row for row in read_csv(DATA / name / "boxes_every_frame.csv") if row["frame"] == "0"]
    write_csv(out, ["video", "frame", *SIDES], ([r["video"], 0, *(r[s] for s in SIDES)] for r in rows))
    return out


def accuracy(folder: Path) -> None:
    """A frame without a box counts as 0, and a given box does not count."""
    scores = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for name, layout in LAYOUTS.items():
        truth = boxes_in(DATA / name / "boxes_every_frame.csv")
        for start, given in (("none", []), ("one", ["--boxes", first_boxes(name, folder / f"{name}.csv")])):
            out = folder / f"{name}-{start}/boxes.csv"
            command = (
                "objectplay",
                "track",
                DATA / name / "videos",
                "--layout",
                layout,
                "--out",
                out,
                *given,
            )
            print(name, start, cost_of_command(*command), file=sys.stderr)
            for (video, frame), box in boxes_in(out).items():
                if (frame or not given) and truth[video, frame] is not None:
                    score = 0 if box is None else overlap(box, truth[video, frame])
                    scores[part_of(video)][start][video].append(score)
    rows = []
    for part, by_start in sorted(scores.items()):
        means = [np.array([np.mean(s) for s in by_start[start].values()]) for start in ("one", "none")]
        rows.append([part, len(means[0]), *(f"{f(m):.3f}" for m in means for f in (np.mean, np.min))])
    print_table(["", "Videos", "From one box", "Worst video", "From none", "Worst video"], rows)


def shipped(video: Path, box: list[float], precision: str, frames: int) -> float:
    """Seconds a frame by transformers' own recipe, without loading the model or decoding."""
    import torch
    from transformers import Sam2VideoModel, Sam2VideoProcessor

    from objectplay.training.hardware import choose_hardware

    device, dtype = choose_hardware().device, getattr(torch, precision)
    model = Sam2VideoModel.from_pretrained(TRACKER).to(device, dtype)
    processor = Sam2VideoProcessor.from_pretrained(TRACKER)
    with av.open(video) as file:
        step = round(file.streams.video[0].average_rate / 3)
        pictures = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)][::step][:frames]
    started = time.perf_counter()
    session = processor.init_video_session(video=pictures, inference_device=device, dtype=dtype)
    corners = [box[0], box[1], box[0] + box[2], box[1] + box[3]]
    processor.add_inputs_to_inference_session(session, frame_idx=0, obj_ids=1, input_boxes=[[corners]])
    for output in model.propagate_in_video_iterator(session, start_frame_idx=0):
        processor.post_process_masks([output.pred_masks], original_sizes=[pictures[0].shape[:2]])
    return (time.perf_counter() - started) / len(pictures)


def speed(folder: Path) -> None:
    """Ours is the whole command: start-up, decoding and the review page included."""
    videos, given = DATA / "tracking/videos", first_boxes("tracking", folder / "tracking.csv")
    box = boxes_in(given)["stand/01.mp4", 0].tolist()

    def ours(*options: object) -> float:
        shutil.rmtree(run := folder / "speed", ignore_errors=True)
        command = (
            "env",
            f"OBJECTPLAY_CACHE={run}",
            "objectplay",
            "track",
            videos,
            "--out",
            run / "boxes.csv",
        )
        return cost_of_command(*command, *options).seconds / len(read_csv(run / "boxes.csv"))

    contenders = {
        "objectplay, from one box": lambda: ours("--boxes", given),
        "objectplay, from none": ours,
        "as shipped, fp32": lambda: shipped(videos / "stand/01.mp4", box, "float32", 10),
        "as shipped, bf16": lambda: shipped(videos / "stand/01.mp4", box, "bfloat16", 10),
    }
    times = interleave(contenders, rounds=1)
    best = times["objectplay, from one box"]
    rows = ([name, f"{np.median(t):.2f}", f"{ratio(t, best):.1f}"] for name, t in times.items())
    print_table(["", "Seconds a frame", "Relative"], rows)


def memory(folder: Path) -> None:
    with av.open(DATA / "tracking/videos/bag/01.mp4") as file:
        pictures = [frame.to_ndarray(format="bgr24") for frame in file.decode(video=0)][::5]
    rows = []
    for rounds in (1, 8):
        shutil.rmtree(run := folder / "memory", ignore_errors=True)
        write_video(run / "videos/bag.mp4", (pictures + pictures[::-1]) * rounds, "3")
        command = ("objectplay", "track", run / "videos", "--out", run / "boxes.csv")
        cost = cost_of_command("env", f"OBJECTPLAY_CACHE={run}", *command)
        rows.append([2 * len(pictures) * rounds, f"{cost.seconds:.0f}", f"{cost.peak_mb:,.0f}"])
    print_table(["Frames tracked", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    work = Path(sys.argv[1]).absolute()
    os.environ["OBJECTPLAY_CACHE"] = str(work / "cache")
    for run_part in (accuracy, memory, speed):  # a child's peak would count the model that speed loads
        if run_part.__name__ in (sys.argv[2:] or [run_part.__name__]):
            run_part(work)
