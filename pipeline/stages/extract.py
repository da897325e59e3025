"""The extract stage: decode each video once for all its tracks and rates, and encode its crops."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import av
import cv2
import numpy as np

from objectplay.core.cache import Cache
from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import digest
from objectplay.core.locations import Location
from objectplay.core.parallel import Pool
from objectplay.pipeline.manifest import Manifest
from objectplay.pipeline.media.crop import Cropper, to_jpeg
from objectplay.pipeline.media.decode import use_frames
from objectplay.pipeline.settings import Crops
from objectplay.pipeline.stages import crop_files, tables
from objectplay.pipeline.stages.crop_files import VideoCrops
from objectplay.pipeline.video import VideoInfo


def extract(
    videos: Location, manifest: Path, boxes: Path, settings: Crops, out: Path, *, cache: Cache, pool: Pool
) -> None:
    """Write `out/crops/` and `out/crops.parquet`, with a JPEG for each row of `boxes`.

    Each video's file is made in the cache, and linked into `out`. So the next run decodes only what has
    changed, and the crops are on the disk once.
    """
    infos = Manifest.load(manifest).videos
    wanted = crop_files.wanted_crops(tables.load(boxes)[0])
    made_with = [settings.size, settings.quality, av.__version__, cv2.__version__]
    keys = {
        name: digest(name, infos[name].cache_key, crops.frames.tolist(), crops.rectangles.tolist(), made_with)
        for name, crops in wanted.items()
    }
    cached = cache.find(keys.values())
    # The largest first, so that no core is left alone with a long video at the end.
    todo = sorted((name for name in keys if keys[name] not in cached), key=lambda n: -infos[n].size_bytes)
    say(f"Decoding {len(todo)} of {len(keys)} videos.")
    threads = min(pool.threads_for(len(todo)), 16)
    calls = {keys[name]: (videos / name, infos[name], wanted[name], settings, threads) for name in todo}
    cached |= cache.make(extract_video, calls, pool, "extract")
    cache.keep_only(cached.values())
    files = {name: cached[key] for name, key in keys.items()}
    crop_files.gather(wanted, files, {"size": settings.size, "quality": settings.quality}, out)


def extract_video(
    out: Path, path: Location, video: VideoInfo, crops: VideoCrops, settings: Crops, threads: int
) -> None:
    """The job for one video: write its crop file."""
    cv2.setNumThreads(1)
    if video.photographs:
        from objectplay.pipeline.media.photographs import cut_photographs  # which videos need not wait for

        pictures = cut_photographs(path, video, crops.frames, crops.rectangles, 2 * settings.size)
        crop_files.write(out, (to_jpeg(picture, settings.size, settings.quality) for picture in pictures))
        return
    cropper = Cropper(video, settings.size)
    numbers, crops_in_frame = (values.tolist() for values in np.unique(crops.frames, return_counts=True))

    def jpeg(frame: av.VideoFrame, number: int, rectangle: np.ndarray) -> bytes:
        try:
            return to_jpeg(cropper.cut(frame, rectangle.tolist()), settings.size, settings.quality)
        except (av.FFmpegError, cv2.error, ValueError) as error:
            cause = " ".join(str(error).split())
            raise UserError(f"{path}: frame {number} cannot be cropped ({cause}).") from None

    def write(decoded: Iterator[av.VideoFrame]) -> None:
        frames = (same for pair in zip(decoded, crops_in_frame, strict=True) for same in repeat(*pair))
        crop_files.write(out, (jpeg(*c) for c in zip(frames, crops.frames, crops.rectangles, strict=True)))

    use_frames(path, video, numbers, write, threads)
