"""Masks that lie beside each video, as DAVIS, CO3D and uCO3D have them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from objectplay.core.errors import UserError
from objectplay.core.locations import Location, relative
from objectplay.core.parallel import stop_if_cancelled
from objectplay.pipeline.media.crop import Cropper
from objectplay.pipeline.media.decode import decode_plainly
from objectplay.pipeline.media.frame_folder import SHAPE_TOLERANCE, fetched_video, frame_names, read_picture
from objectplay.pipeline.media.inspect import inspect_video
from objectplay.pipeline.media.outline import trace
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.exports import Numbered, named
from objectplay.pipeline.sources.layout import PICTURES_OF_A_SEQUENCE
from objectplay.pipeline.sources.video_folder import VideoFolder, stem
from objectplay.pipeline.track import Box
from objectplay.pipeline.video import VideoInfo

HALF = 128  # of a soft mask's range. Grey masks that never reach it hold ids.
VOID = 255  # in a palette: pixels that belong to no object, nor to the background
MAX_OBJECTS = 254
SOFT = "soft"

Boxes = dict[str, list[tuple[int, Box | None, str]]]  # by object: each frame with a mask, its box and outline


def masks_of(videos: VideoFolder, video: str) -> Location:
    """The folder or the video that holds a video's masks."""
    path = (videos.root / stem(video)).absolute()
    places = [path.with_name(f"{path.name}_masks"), path.parent / "masks" / path.name]
    for above in (parent for parent in path.parents if parent.name == "JPEGImages"):
        places.append(above.with_name("Annotations") / relative(path, above))
    if path.name in PICTURES_OF_A_SEQUENCE or videos.is_alone(video):
        places += [path.with_name("masks"), path.with_name("mask_video.mkv")]
    for place in places:
        if place.is_file() or (place.is_dir() and frame_names(place)):
            return place
    raise UserError(
        f"{videos.root / video} has no masks. They were looked for in {', '.join(map(str, places))}."
    )


def read_boxes(video: Location, info: VideoInfo, masks: Location) -> Boxes:
    """The box around each object's pixels, and their outline."""
    with fetched_video(masks) as local_masks:
        if not video.is_dir():  # of a file, `info` says all that is needed
            return _read_boxes(video, [], info, local_masks)
        with fetched_video(video) as folder:
            return _read_boxes(video, [folder / name for name in frame_names(folder)], info, local_masks)


def _read_boxes(path: Location, pictures: list[Path], info: VideoInfo, masks: Path) -> Boxes:
    frames: list[int] = []
    found: dict[str, dict[int, tuple[Box, str]]] = defaultdict(dict)
    for frame, where, values, are_ids in _masks(path, pictures, info, masks):
        stop_if_cancelled()
        (height, width), size = values.shape, info.sizes([frame])[0]
        if abs(width * size[1] / (height * size[0]) - 1) > SHAPE_TOLERANCE:
            raise UserError(f"{where} is {width} × {height}, and {path} is {size[0]} × {size[1]}.")
        frames.append(frame)
        ids = np.unique(values[values > 0]).tolist() if are_ids or values.max() < HALF else []
        if len(ids) > MAX_OBJECTS:
            raise UserError(f"{where} has {len(ids):,} colours. Save masks as PNG, with one for each object.")
        objects = ((str(i), values == i) for i in ids) if ids else [(SOFT, values >= HALF)]
        for name, pixels in objects:
            if (box := cv2.boundingRect(pixels.view(np.uint8)))[2]:
                found[name][frame] = (box * np.tile(size / (width, height), 2)).tolist(), trace(pixels, size)
    if SOFT in found:  # so the faint frames had no ids either
        found = {SOFT: found[SOFT]}
    unseen: tuple[Box | None, str] = None, ""
    return {name: [(frame, *seen.get(frame, unseen)) for frame in frames] for name, seen in found.items()}


def annotations(videos: VideoFolder, video: str, boxes: Boxes) -> list[Annotation]:
    where = f"the masks of {video}"
    tracks = [
        Numbered(name, "", [Row(where, box, frame, outline=outline) for frame, box, outline in rows])
        for name, rows in boxes.items()
    ]
    return named(videos, video, tracks or [Numbered("", "", [])])


def _masks(
    path: Location, pictures: list[Path], info: VideoInfo, masks: Path
) -> Iterator[tuple[int, Path, np.ndarray, bool]]:
    """Each mask's frame, file and pixels, and whether those can only be ids."""
    count = len(info.ticks())
    if masks.is_file():
        of_masks = inspect_video(masks)
        _refuse_other_count(masks, len(of_masks.ticks()), path, count)
        cropper = Cropper(of_masks)
        for frame, mask in enumerate(decode_plainly(masks, of_masks, range(count))):
            yield frame, masks, (cropper.whole(mask).max(axis=2) >= HALF) * np.uint8(255), False
        return
    names = frame_names(masks)
    by_stem = {picture.stem: frame for frame, picture in enumerate(pictures)}
    # By name where the names agree, as then some frames may do without. Otherwise one for each, in order.
    by_name = all(Path(name).stem in by_stem for name in names)
    if not by_name:
        _refuse_other_count(masks, len(names), path, count)
    for place, name in enumerate(names):
        frame = by_stem[Path(name).stem] if by_name else place
        values, are_ids = _read_mask(masks / name)
        if pictures and not read_picture(pictures[frame], cv2.IMREAD_REDUCED_GRAYSCALE_8).any():
            values = np.zeros_like(values)  # CO3D blacks out some frames
        yield frame, masks / name, values, are_ids


def _refuse_other_count(masks: Path, found: int, path: Location, wanted: int) -> None:
    if found != wanted:
        raise UserError(f"{masks} has {found:,} masks, and {path} has {wanted:,} frames. Give one for each.")


def _read_mask(path: Path) -> tuple[np.ndarray, bool]:
    """OpenCV would turn a palette's numbers into colours, so FFmpeg reads such files."""
    content = path.read_bytes()
    pixels = read_picture(path, cv2.IMREAD_UNCHANGED)
    if content.startswith(b"\x89PNG") and content[25] == 3:  # the colour type
        decoder = av.CodecContext.create("png", "r")
        (frame,) = [*decoder.decode(av.Packet(content)), *decoder.decode(None)]
        numbers = frame.to_ndarray()[0]
        if not (pixels[..., 0] == pixels[..., 1]).all() or not (pixels[..., 0] == pixels[..., 2]).all():
            # In a mask of two colours, the last one is the object.
            return np.where((numbers == VOID) & (numbers % VOID).any(), 0, numbers), True
    if pixels.ndim == 3:
        colours = pixels[..., :3].astype(np.int64)
        if (colours != colours[..., :1]).any():
            return colours @ [1, 1 << 8, 1 << 16], True
        cut_out = pixels.shape[2] == 4 and np.ptp(pixels[..., 3]) > 0
        pixels = pixels[..., 3 if cut_out else 0]
    return (pixels // 257 if pixels.max() > 255 else pixels), False
