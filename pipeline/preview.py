"""Pictures for checking the data: a contact sheet of crops, and a clip with its boxes drawn in."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from common.files import atomic
from common.labels import told_apart
from pipeline.boxes import boxes_at, crops_of
from pipeline.captions import Pen
from pipeline.crop import Cropper, resize
from pipeline.decode import decode_plainly
from pipeline.encode import write_video
from pipeline.manifest import Video

TILE, CAPTION, MARGIN = 112, 18, 3
CLIP_SIDE = 960
# Blue, green, red.
COLOURS = {
    "given": (60, 220, 60),
    "repaired": (60, 60, 255),
    "interpolated": (0, 210, 255),
    "square": (255, 170, 60),
}


def contact_sheet(rows: Sequence[tuple[str, Sequence[bytes]]], out: Path) -> None:
    """Draw a row for each caption and its JPEGs."""
    columns = max(4, *(len(jpegs) for _, jpegs in rows))
    sheet = np.full((len(rows) * (TILE + CAPTION), columns * TILE, 3), 255, np.uint8)
    captions = [caption for caption, _ in rows]
    pen = Pen("".join(captions))
    captions = told_apart(captions, pen.can_draw, lambda text: pen.width(text) <= columns * TILE - 2 * MARGIN)
    for number, (_, jpegs) in enumerate(rows):
        top = number * (TILE + CAPTION) + CAPTION
        pen.write(sheet, captions[number], (MARGIN, top - 5), (0, 0, 0))
        for column, jpeg in enumerate(jpegs):
            image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
            assert image is not None
            sheet[top : top + TILE, column * TILE : (column + 1) * TILE] = resize(image, TILE)
    with atomic(out) as partial:
        partial.write_bytes(cv2.imencode(".jpg", sheet)[1].tobytes())


def is_contact_sheet(path: Path) -> bool:
    """Whether the file is a picture of whole rows and columns of our tiles."""
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) if path.is_file() else None
    return image is not None and not (image.shape[0] % (TILE + CAPTION) or image.shape[1] % TILE)


def boxed_clip(videos: Path, video: Video, out: Path) -> None:
    """Write the upright video with its boxes. A given box stays for a moment, so that it can be seen."""
    probe, seconds = video.probe, video.probe.seconds()
    scale = CLIP_SIDE / max(probe.width * probe.pixel_aspect, probe.height)
    size = tuple(2 * math.ceil(side * scale / 2) for side in (probe.width * probe.pixel_aspect, probe.height))
    to_clip = np.tile(np.divide(size, (probe.width, probe.height)), 2)
    boxes = boxes_at(video, np.arange(len(seconds)))
    given, cropper, pen = set(video.frames), Cropper(probe), Pen()

    def frames() -> Iterator[np.ndarray]:
        latest = None
        for number, frame in enumerate(decode_plainly(videos / video.name, probe, range(len(seconds)))):
            upright = cropper.cut(frame, (0, 0, probe.width, probe.height))
            image = cv2.resize(upright, size, interpolation=cv2.INTER_AREA)
            drawn = {}
            if not np.isnan(boxes[number, 0]):
                drawn = {"square": crops_of(video, boxes[[number]])[0], "interpolated": boxes[number]}
                latest = number if number in given else latest
            if latest is not None and seconds[number] - seconds[latest] < 0.2:
                drawn["repaired" if latest in video.repaired else "given"] = boxes[latest]
            for kind, box in drawn.items():
                cv2.rectangle(image, np.rint(box * to_clip).astype(int).tolist(), COLOURS[kind], 2)
            image[:22] = image[:22] // 3
            for place, (text, colour) in enumerate({**COLOURS, f"frame {number}": (255, 255, 255)}.items()):
                pen.write(image, text, (6 + 100 * place, 15), colour)
            yield image

    write_video(out, frames(), probe.nominal_fps)
