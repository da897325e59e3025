"""Masks that lie beside each video, as DAVIS, CO3D and uCO3D have them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.image_files import decode, decode_mask
from objectplay.core.locations import Location, relative
from objectplay.core.parallel import stop_if_cancelled
from objectplay.pipeline.media.crop import Cropper
from objectplay.pipeline.media.decode import decode_plainly
from objectplay.pipeline.media.frame_folder import SHAPE_TOLERANCE, fetched_video, frame_names
from objectplay.pipeline.media.inspect import inspect_video
from objectplay.pipeline.media.outline import trace
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.exports import Numbered, named
from objectplay.pipeline.sources.layout import MASK_TREES, PICTURE_TREES, PICTURES_OF_A_SEQUENCE
from objectplay.pipeline.sources.mask_pixels import is_blank, reader_for
from objectplay.pipeline.sources.video_folder import VideoFolder, stem
from objectplay.pipeline.track import Box
from objectplay.pipeline.video import VideoInfo

SAMPLE_COUNT = 12  # of a video's masks, which decide how all are read

Boxes = dict[str, list[tuple[int, Box | None, str]]]  # by object: each frame with a mask, its box and outline
Read = Callable[[Sequence[int]], Iterator[tuple[Path, Image.Image]]]  # the file and mask of ascending frames


def masks_of(videos: VideoFolder, video: str) -> Location:
    """The folder or the video that holds a video's masks."""
    path = (videos.root / stem(video)).absolute()
    places = [path.with_name(f"{path.name}_masks"), path.parent / "masks" / path.name]
    for above in (parent for parent in path.parents if parent.name in PICTURE_TREES):
        places += [above.with_name(name) / relative(path, above) for name in MASK_TREES]
    if path.name in PICTURES_OF_A_SEQUENCE or videos.is_alone(video):
        places += map(path.with_name, ("masks", "mask_video.mkv", *MASK_TREES))
    for place in places:
        if place.is_file() or (place.is_dir() and frame_names(place)):
            return place
    tried = ", ".join(dict.fromkeys(map(str, places)))
    raise UserError(f"{videos.root / video} has no masks. They were looked for in {tried}.")


def read_boxes(video: Location, info: VideoInfo, masks: Location) -> dict[str, Any]:
    """`boxes`, around each object's pixels and with their outline, and a `note` of what was assumed."""
    with fetched_video(masks) as local_masks:
        if not video.is_dir():  # of a file, `info` says all that is needed
            return _read_boxes(video, [], info, local_masks)
        with fetched_video(video) as folder:
            return _read_boxes(video, [folder / name for name in frame_names(folder)], info, local_masks)


def _read_boxes(path: Location, pictures: list[Path], info: VideoInfo, masks: Path) -> dict[str, Any]:
    frames, read = (_of_video if masks.is_file() else _of_folder)(masks, path, pictures, len(info.ticks()))
    reader = reader_for(_samples(frames, read), masks, is_video=masks.is_file())
    found: dict[str, dict[int, tuple[Box, str]]] = defaultdict(dict)
    for frame, (where, mask) in zip(frames, read(frames), strict=True):
        stop_if_cancelled()
        (width, height), size = mask.size, info.sizes([frame])[0]
        if abs(width * size[1] / (height * size[0]) - 1) > SHAPE_TOLERANCE:
            raise UserError(f"{where} is {width} × {height}, and {path} is {size[0]} × {size[1]}.")
        if pictures and not decode(pictures[frame], 1).getbbox():  # CO3D blacks out some frames
            continue
        for name, pixels in reader.objects(mask, where):
            if (box := cv2.boundingRect(pixels.view(np.uint8)))[2]:
                found[name][frame] = (box * np.tile(size / (width, height), 2)).tolist(), trace(pixels, size)
    unseen: tuple[Box | None, str] = None, ""
    boxes = {name: [(frame, *seen.get(frame, unseen)) for frame in frames] for name, seen in found.items()}
    return {"boxes": boxes, "note": reader.note}


def _samples(frames: list[int], read: Read) -> list[Image.Image]:
    """Masks that show something, from all over the video if there are such."""
    for some in (frames[:: -(-len(frames) // SAMPLE_COUNT)], frames):
        if samples := list(islice((mask for _, mask in read(some) if not is_blank(mask)), SAMPLE_COUNT)):
            return samples
    return [mask for _, mask in read(frames[:1])]


def say_what_was_assumed(notes: dict[str, str]) -> None:
    """`notes` are by video."""
    for note in dict.fromkeys(filter(None, notes.values())):
        first, *others = (video for video in notes if notes[video] == note)
        say(f"The masks of {first}{f' and {len(others):,} more videos' * bool(others)}: {note}.")


def annotations(videos: VideoFolder, video: str, boxes: Boxes) -> list[Annotation]:
    where = f"the masks of {video}"
    tracks = [
        Numbered(name, "", [Row(where, box, frame, outline=outline) for frame, box, outline in rows])
        for name, rows in boxes.items()
    ]
    return named(videos, video, tracks or [Numbered("", "", [])], Annotation)


def _of_video(masks: Path, path: Location, pictures: list[Path], count: int) -> tuple[list[int], Read]:
    """The frames that have a mask, and how to read those."""
    info = inspect_video(masks)
    _refuse_other_count(masks, len(info.ticks()), path, count)
    cropper = Cropper(info)

    def read(frames: Sequence[int]) -> Iterator[tuple[Path, Image.Image]]:
        for mask in decode_plainly(masks, info, frames):
            yield masks, Image.fromarray(cv2.cvtColor(cropper.whole(mask), cv2.COLOR_BGR2RGB))

    return list(range(count)), read


def _of_folder(masks: Path, path: Location, pictures: list[Path], count: int) -> tuple[list[int], Read]:
    """By name where the names agree, as then some frames may do without. Otherwise one for each, in order."""
    files = [masks / name for name in frame_names(masks)]
    by_stem = {picture.stem: frame for frame, picture in enumerate(pictures)}
    if all(file.stem in by_stem for file in files):
        of_frame = {by_stem[file.stem]: file for file in files}
    else:
        _refuse_other_count(masks, len(files), path, count)
        of_frame = dict(enumerate(files))
    return sorted(of_frame), lambda frames: ((of_frame[f], decode_mask(of_frame[f])) for f in frames)


def _refuse_other_count(masks: Path, found: int, path: Location, wanted: int) -> None:
    if found != wanted:
        raise UserError(f"{masks} has {found:,} masks, and {path} has {wanted:,} frames. Give one for each.")
