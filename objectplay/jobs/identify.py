"""The identify command: a row of CSV for each photograph, and for each sampled frame of a video."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

from objectplay.core.errors import UserError
from objectplay.core.file_names import VIDEO_SUFFIX, named_as_image, visible_files
from objectplay.core.files import write_rows
from objectplay.core.parallel import cores, outcome
from objectplay.recognition.recogniser import Identification, Recogniser


def identify(paths: Sequence[Path], folder: Path, rate: int) -> None:
    """Print the rows in order. A file that cannot be read is named and skipped, and the command fails."""
    recogniser, files, skipped = Recogniser(folder), [file for path in paths for file in _files(path)], 0
    if not files:
        raise UserError(f"There is no photograph or video in {', '.join(map(str, paths))}.")
    write_rows(sys.stdout, [Identification._fields])
    pool, known = ThreadPoolExecutor(cores()), Counter[bool]()
    try:
        for found in pool.map(lambda file: outcome(_rows, (recogniser, file, rate)), files):
            if isinstance(found, UserError):
                print(f"Skipped: {found}", file=sys.stderr)
                skipped += 1
            else:
                write_rows(sys.stdout, ((*row[:-1], str(row.known).lower()) for row in found))
                known.update(row.known for row in found)
    finally:
        pool.shutdown(cancel_futures=True)
    if known.total() > 1:
        sys.stdout.flush()
        print(f"Known: {known[True]:,} of {known.total():,} images.", file=sys.stderr)
    if skipped:
        raise UserError(f"{skipped:,} of {len(files):,} files could not be read.")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    names = visible_files(path)
    wanted = [
        name for name in names if named_as_image(name) or VIDEO_SUFFIX.search(name) or (path / name).is_dir()
    ]
    if others := sorted(set(names) - set(wanted)):
        print(
            f"Not photographs or videos: {len(others):,} files, such as {path / others[0]}.", file=sys.stderr
        )
    return [path / name for name in wanted]


def _rows(recogniser: Recogniser, file: Path, rate: int) -> list[Identification]:
    if not (VIDEO_SUFFIX.search(file.name) and file.is_file()):
        return [recogniser.identify(file)]
    # Here, as a photograph does not have to wait for the decoder's libraries.
    from objectplay.pipeline.media.crop import Cropper
    from objectplay.pipeline.media.decode import use_frames
    from objectplay.pipeline.media.inspect import inspect_video
    from objectplay.pipeline.sampling.clock import sample_by_time

    info = inspect_video(file)
    frames = sample_by_time(info.ticks(), Fraction(info.time_base), rate)[1].tolist()
    cropper = Cropper(info, recogniser.enough_pixels)

    def identify_each(decoded: Iterator) -> list[Identification]:
        found = (
            recogniser.identify(cropper.shown(frame, recogniser.enough_pixels)[..., ::-1])
            for frame in decoded
        )
        return [one._replace(path=str(file), frame=n) for n, one in zip(frames, found, strict=True)]

    return use_frames(file, info, frames, identify_each)
