"""Pictures for checking the data: a contact sheet of crops, and a clip with its boxes drawn in."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from objectplay.core.errors import UserError
from objectplay.core.labels import distinct_labels
from objectplay.pipeline.media.crop import Cropper, resize
from objectplay.pipeline.media.decode import decode_plainly
from objectplay.pipeline.media.encode import write_video
from objectplay.pipeline.media.frame_folder import read_frames
from objectplay.pipeline.preview.captions import Pen
from objectplay.pipeline.sampling.samples import boxes_at, crops_of
from objectplay.pipeline.track import Track
from objectplay.pipeline.video import VideoInfo

TILE, CAPTION, MARGIN = 112, 18, 3
CLIP_SIDE = 960
# Blue, green, red.
COLOURS = {
    "given": (60, 220, 60),
    "repaired": (60, 60, 255),
    "tracked": (255, 80, 255),
    "interpolated": (0, 210, 255),
    "square": (255, 170, 60),
}


def contact_sheet(rows: Sequence[tuple[str, Sequence[bytes]]], out: Path) -> None:
    """Draw a row for each caption and its JPEGs."""
    columns = max(4, *(len(jpegs) for _, jpegs in rows))
    sheet = np.full((len(rows) * (TILE + CAPTION), columns * TILE, 3), 255, np.uint8)
    captions = [caption for caption, _ in rows]
    pen = Pen("".join(captions))
    captions = distinct_labels(
        captions, pen.can_draw, lambda text: pen.width(text) <= columns * TILE - 2 * MARGIN
    )
    for number, (_, jpegs) in enumerate(rows):
        top = number * (TILE + CAPTION) + CAPTION
        pen.write(sheet, captions[number], (MARGIN, top - 5), (0, 0, 0))
        for column, jpeg in enumerate(jpegs):
            image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
            assert image is not None
            sheet[top : top + TILE, column * TILE : (column + 1) * TILE] = resize(image, TILE)
    out.write_bytes(cv2.imencode(".jpg", sheet)[1].tobytes())


def boxed_clip(path: Path, info: VideoInfo, tracks: Sequence[Track], out: Path) -> None:
    """Write the upright video with the boxes of its tracks."""
    if info.photographs:
        raise UserError(
            f"{path} holds photographs, which make no video. Leave out --video to see their crops."
        )
    count = len(info.ticks())
    scale = CLIP_SIDE / max(info.width * info.pixel_aspect, info.height)
    size = tuple(2 * math.ceil(side * scale / 2) for side in (info.width * info.pixel_aspect, info.height))
    to_clip = np.tile(np.divide(size, (info.width, info.height)), 2)
    drawn = [_boxes_to_draw(track, info) for track in tracks]
    cropper, pen = Cropper(info), Pen()

    def frames() -> Iterator[np.ndarray]:
        decode = read_frames if path.is_dir() else decode_plainly
        for number, frame in enumerate(decode(path, info, range(count))):
            image = cv2.resize(cropper.whole(frame), size, interpolation=cv2.INTER_AREA)
            for kind, box in (item for of_track in drawn for item in next(of_track).items()):
                cv2.rectangle(image, np.rint(box * to_clip).astype(int).tolist(), COLOURS[kind], 2)
            image[:22] = image[:22] // 3
            for place, (text, colour) in enumerate({**COLOURS, f"frame {number}": (255, 255, 255)}.items()):
                pen.write(image, text, (6 + 100 * place, 15), colour)
            yield image

    write_video(out, frames(), info.nominal_fps)


def _boxes_to_draw(track: Track, info: VideoInfo) -> Iterator[dict[str, np.ndarray]]:
    """Each frame's boxes, by their kinds in COLOURS. A given box stays for a moment, to be seen."""
    seconds, given, latest = info.seconds(), track.rows(), None
    boxes = boxes_at(track, info, np.arange(len(seconds)))
    for number, box in enumerate(boxes):
        drawn = {}
        if not np.isnan(box[0]):
            drawn = {"square": crops_of(info, box[None], np.array([number]))[0], "interpolated": box}
            latest = number if number in given else latest
        if latest is not None and seconds[number] - seconds[latest] < 0.2:
            drawn[given[latest][1] if given[latest][1] in COLOURS else "given"] = boxes[latest]
        yield drawn
