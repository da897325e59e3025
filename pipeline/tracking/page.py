"""boxes.html: each track as a strip of frames, in one file that needs no server."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from objectplay.core.cache import Cache
from objectplay.core.files import digest
from objectplay.core.locations import Location
from objectplay.core.parallel import Pool
from objectplay.pipeline.media.crop import Cropper
from objectplay.pipeline.media.decode import use_frames
from objectplay.pipeline.track import Track
from objectplay.pipeline.tracking.completion import HIDDEN, complete, is_dropped
from objectplay.pipeline.tracking.doubts import Doubt, doubts
from objectplay.pipeline.tracking.follow import Followed
from objectplay.pipeline.video import VideoInfo

TEMPLATE = Path(__file__).with_name("page.html")
SCRIPT = Path(__file__).with_name("page.js")
# Up to so many tracks: the most pictures of each, and their longer side. They bound the file's size.
LEVELS = {60: (96, 480), 250: (36, 384), 1000: (12, 320), 2000: (6, 320)}
MAX_WITH_PICTURES = max(LEVELS)  # the most doubtful; the fixes of the others are still saved


@dataclass
class _Entry:
    given: Track
    followed: Followed
    completed: Track
    doubts: list[Doubt]
    rank: float


def write_page(
    root: Location,
    videos: Mapping[str, VideoInfo],
    tracks: Sequence[tuple[Track, Followed]],
    out: Path,
    *,
    cache: Cache,
    pool: Pool,
) -> None:
    """Each strip's pictures stay in `cache`, so that a fix decodes only its own video."""
    entries = []
    for given, followed in tracks:
        completed, video = complete(given, followed), videos[given.video]
        found = doubts(completed, video, [])
        rank = 1 if is_dropped(given, video) else -sum(doubt.weight for doubt in found)
        entries.append(_Entry(given, followed, completed, found, rank))
    entries.sort(key=lambda entry: entry.rank)
    count, side = next(
        (level for most, level in LEVELS.items() if len(entries) <= most), LEVELS[MAX_WITH_PICTURES]
    )
    shown = [_frames_to_show(entry, count) for entry in entries[:MAX_WITH_PICTURES]]
    calls, keys = {}, []
    for name, frames in zip((entry.given.video for entry in entries), shown, strict=False):
        keys.append(key := digest(videos[name].cache_key, frames, side))
        calls[key] = (root / name, videos[name], frames, side)
    files = cache.find(calls)
    files |= cache.make(draw_strip, {key: calls[key] for key in calls if key not in files}, pool, "page")
    cache.keep_only(files.values())

    shown += [[]] * (len(entries) - len(shown))
    data = [_describe(e, videos[e.given.video], frames) for e, frames in zip(entries, shown, strict=True)]
    with out.open("w", encoding="utf-8") as page:
        page.write(TEMPLATE.read_text("utf-8"))
        # Escaped, so that no name can end the element.
        as_json = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        page.write(f'<script type="application/json" id="tracks">{as_json}</script>\n')
        for place, key in enumerate(keys):
            page.write(f'<script type="text/plain" id="strip-{place}">{files[key].read_text()}</script>\n')
        page.write(f"<script>\n{SCRIPT.read_text('utf-8')}</script>\n")


def _frames_to_show(entry: _Entry, count: int) -> list[int]:
    """Evenly spaced, and up to a third of them where there is doubt or a box of the user's."""
    track = entry.completed
    drawn = [frame for frame, (box, source) in track.rows().items() if box and source == "annotated"]
    marked = sorted({*drawn, *(frame for doubt in entry.doubts for frame in doubt.frames)})
    notable = _spread(marked, count // 3)
    return sorted(notable + _spread(sorted(set(track.frames) - set(notable)), count - len(notable)))


def _spread(frames: list[int], count: int) -> list[int]:
    places = np.linspace(0, len(frames) - 1, min(count, len(frames))).round().astype(int)
    return [frames[place] for place in places]


def draw_strip(out: Path, path: Location, video: VideoInfo, frames: list[int], side: int) -> None:
    """The job for one track: write its frames as WebP in base64, parted by spaces."""
    cropper, shape = (
        Cropper(video, side),
        np.array([video.width * video.pixel_aspect, video.height]),
    )
    size = np.ceil(shape * min(1, side / shape.max())).astype(int).tolist()

    def encode(decoded: Iterator[av.VideoFrame]) -> str:
        small = (cv2.resize(cropper.whole(frame), size, interpolation=cv2.INTER_AREA) for frame in decoded)
        files = (cv2.imencode(".webp", picture, [cv2.IMWRITE_WEBP_QUALITY, 60])[1] for picture in small)
        return b" ".join(base64.b64encode(file.tobytes()) for file in files).decode()

    out.write_text(use_frames(path, video, frames, encode))


def _describe(entry: _Entry, video: VideoInfo, shown: list[int]) -> dict[str, Any]:
    """`marks` is all that the user has said so far, so that fixes.csv loses none of it."""
    track, given = entry.completed, entry.given.rows()
    marks: dict[int, object] = {frame: "model" for frame, row in given.items() if row == (None, "tracked")}
    boxes = dict(zip(entry.followed.frames, entry.followed.boxes, strict=True))
    for frame, (box, source) in track.rows().items():
        if source == "annotated":
            marks[frame] = "hidden" if (box, source) == HIDDEN else box
        else:
            boxes[frame] = box
    frames = sorted({*track.frames, *marks})
    return {
        "id": digest(track.video, track.object, video.fingerprint),
        "labels": {
            "video": track.video,
            "class": track.class_name,
            "object": track.object,
            "split": track.split,
            "motion": track.motion,
        },
        "size": [video.width, video.height],
        "shape": video.width * video.pixel_aspect / video.height,
        "frames": frames,
        "marks": marks,
        "doubts": [doubt.reason for doubt in entry.doubts],
        "shown": [
            [frame, round(t, 2), boxes.get(frame)]
            for frame, t in zip(shown, video.seconds()[shown].tolist(), strict=True)
        ],
    }
