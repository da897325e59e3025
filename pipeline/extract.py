"""The extract stage: decode each video once for all rates, and encode its crops."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow as pa

from common.console import say
from common.errors import UserError, refuse_if_any
from common.files import atomic, digest, fingerprint
from common.parallel import each
from pipeline import tables
from pipeline.crop import Cropper, to_jpeg
from pipeline.decode import CannotSkip, decode_plainly, decode_sparsely
from pipeline.manifest import Manifest, Probe
from pipeline.settings import Crops

_SIZE = np.dtype("<u4")


@dataclass
class _Job:
    path: Path
    probe: Probe
    frames: np.ndarray  # each once, though several rates may sample it
    crops: np.ndarray
    of_row: np.ndarray  # for each of the video's samples, its place in `frames`
    part: Path  # the finished JPEGs end to end, followed by their sizes


def extract(
    videos: Path, manifest: Path, boxes: Path, settings: Crops, out: Path, *, scratch: Path, workers: int
) -> None:
    """Write crops.bin, the JPEGs end to end, and crops.parquet, where each row of `boxes` has its own.

    Each video's crops stay in `scratch` under a digest of all that they depend on, so the next run
    decodes only what has changed.
    """
    probes = {video.name: video.probe for video in Manifest.load(manifest).videos}
    made_with = [settings.size, settings.quality, av.__version__, cv2.__version__]
    jobs = []
    for name, rows in tables.by_video(tables.load(boxes)[0]).items():
        frames, first, of_row = np.unique(rows["frame"].to_numpy(), return_index=True, return_inverse=True)
        crops = rows["crop"].combine_chunks().flatten().to_numpy().reshape(-1, 4)[first]
        key = digest(name, _decisive(probes[name]), frames.tolist(), crops.tolist(), made_with)
        jobs.append(_Job(videos / name, probes[name], frames, crops, of_row, scratch / key))

    for outdated in set(scratch.iterdir()) - {job.part for job in jobs}:
        outdated.unlink()
    # The largest first, so that no core is left alone with a long video at the end.
    todo = sorted((job for job in jobs if not job.part.exists()), key=lambda job: -job.probe.size_bytes)
    say(f"Decoding {len(todo)} of {len(jobs)} videos.")
    threads = min(max(1, workers // max(1, len(todo))), 16)
    cv2.setNumThreads(1)
    problems: list[str] = []
    list(
        each(
            lambda job: _extract_video(job, settings, threads),
            todo,
            title="extract",
            workers=workers,
            problems=problems,
        )
    )
    refuse_if_any(problems, "Restore each such video, or leave it out with the profile's `exclude`.")
    _join(jobs, settings, out)


def _decisive(probe: Probe) -> dict[str, object]:
    """What a video's saved crops are filed under.

    An ordinary video's crops are still those of objectplay 0.1, and are found under the fields that it knew.
    """
    ordinary = probe.keyframes and not probe.colours_mapped
    newer = ("content", "stream", "colours_mapped") if ordinary else ()
    return {name: value for name, value in vars(probe).items() if name not in newer}


def _extract_video(job: _Job, settings: Crops, threads: int) -> None:
    cropper = Cropper(job.probe)

    def jpeg(frame: av.VideoFrame, number: int, crop: np.ndarray) -> bytes:
        try:
            return to_jpeg(cropper.cut(frame, crop.tolist()), settings.size, settings.quality)
        except (av.FFmpegError, cv2.error, ValueError) as error:
            cause = " ".join(str(error).split())
            raise UserError(f"{job.path}: frame {number} cannot be cropped ({cause}).") from None

    def write(frames: Iterator[av.VideoFrame]) -> None:
        with atomic(job.part) as partial, partial.open("wb") as file:
            sizes = [file.write(jpeg(*sample)) for sample in zip(frames, job.frames, job.crops, strict=True)]
            file.write(np.array(sizes, _SIZE).tobytes())
            if fingerprint(job.path) != job.probe.fingerprint:
                raise UserError(f"{job.path}: has changed since it was scanned. Run the command again.")

    try:
        write(decode_sparsely(job.path, job.probe, job.frames.tolist(), threads))
    except CannotSkip:
        write(decode_plainly(job.path, job.probe, job.frames.tolist()))


def _join(jobs: list[_Job], settings: Crops, out: Path) -> None:
    offsets, sizes = [], []
    with (out / "crops.bin").open("wb") as joined:
        for job in jobs:
            length = job.part.stat().st_size - _SIZE.itemsize * len(job.frames)
            size = np.fromfile(job.part, _SIZE, offset=max(0, length)).astype(np.int64)
            if length <= 0 or size.sum() != length:
                job.part.unlink()
                raise UserError(f"The saved crops of {job.path} were damaged. Run the command again.")
            offsets.append((joined.tell() + size.cumsum() - size)[job.of_row])
            sizes.append(size[job.of_row])
            with job.part.open("rb") as part:
                shutil.copyfileobj(part, joined, 1 << 20)
    table = pa.table({"offset": np.concatenate(offsets), "size": np.concatenate(sizes)})
    tables.save(out / "crops.parquet", table, {"size": settings.size, "quality": settings.quality})
