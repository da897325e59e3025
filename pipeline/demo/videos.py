"""The demo: videos of toys that turn and drift, with a box every second."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from objectplay.core.errors import refuse_if_any
from objectplay.core.files import write_csv
from objectplay.core.parallel import Pool, stop_if_cancelled
from objectplay.pipeline.demo.toys import SHAPES, draw, make_toy
from objectplay.pipeline.media.encode import write_video

OBJECTS, TEST_OBJECTS = 6, 2  # in each class
WIDTH, HEIGHT, FPS, SECONDS = 256, 192, 12, 12
SECONDS_PER_REVOLUTION = 10  # as in Toybox


def render(folder: Path, *, workers: int) -> None:
    """Render the videos and boxes.csv, unless that file is there already."""
    table = folder / "boxes.csv"
    if table.exists():
        return
    problems: list[str] = []
    videos = list(product(SHAPES, range(OBJECTS), range(3)))
    calls = {video: (folder, *video) for video in videos}
    done = dict(Pool(workers).map(_render_video, calls, title="demo", problems=problems))
    refuse_if_any(problems)
    header = ["video", "class", "object", "frame", "left", "top", "width", "height", "split"]
    write_csv(table, header, (row for video in videos for row in done[video]))


def _render_video(folder: Path, shape: str, number: int, axis: int) -> list[list[object]]:
    identity = [list(SHAPES).index(shape), number]
    toy = make_toy(shape, np.random.default_rng(identity))
    random = np.random.default_rng([*identity, axis + 1])
    blotches = random.uniform(60, 170, (4, 5, 1)) + random.uniform(-20, 20, (4, 5, 3))
    background = cv2.resize(blotches.astype(np.uint8), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    tilt = cv2.Rodrigues(random.normal(0, 0.35, 3))[0]
    phase, speed, scale = random.uniform(0, 6.3, 2), random.uniform(0.3, 0.6, 2), random.uniform(36, 46)
    name = f"{shape}/{shape}_{number + 1:02}_r{'xyz'[axis]}.mp4"
    split = "test" if number >= OBJECTS - TEST_OBJECTS else "train"
    rows: list[list[object]] = []

    def frames() -> Iterator[np.ndarray]:
        for frame in range(SECONDS * FPS + 1):
            stop_if_cancelled()
            seconds, image = frame / FPS, background.copy()
            rotation = cv2.Rodrigues(np.eye(3)[axis] * 2 * np.pi * seconds / SECONDS_PER_REVOLUTION)[0]
            centre = np.array([WIDTH, HEIGHT]) * (
                0.5 + np.array([0.2, 0.12]) * np.sin(phase + speed * seconds)
            )
            box = draw(toy, image, rotation @ tilt, centre, scale)
            if frame % FPS == 0:
                rows.append([name, shape, f"{number + 1:02}", frame, *box, split])
            yield image

    write_video(folder / name, frames(), str(FPS))
    return rows
