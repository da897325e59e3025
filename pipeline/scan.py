"""The scan stage: read the box files, probe their videos, and report every problem at once."""

import json
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from common.console import say
from common.errors import NoVideos, UserError, refuse_if_any, suggest
from common.files import signature, write_text
from common.parallel import each
from pipeline import boxtable, frame_size, toybox
from pipeline.boxfile import BoxFile
from pipeline.manifest import Manifest, Probe, Video
from pipeline.probe import probe
from pipeline.track import Track

MAX_ROWS_LISTED = 100
BAD_VIDEO_REMEDY = "Restore each missing or damaged video, or leave it out with the profile's `exclude`."


def scan(
    videos: Path,
    box_files: Sequence[Path],
    exclude: Sequence[str],
    credit: str,
    out: Path,
    *,
    scratch: Path,
    workers: int,
) -> None:
    """Write the manifest to `out`. Probes are kept in `scratch`, so a video is read only when it is new."""
    if not videos.is_dir():
        raise NoVideos(f"{videos}: no such video folder. Correct the path, or attach its disk.")
    if not any(videos.iterdir()):
        raise NoVideos(f"{videos} is empty. Correct the path, or attach its disk.")
    problems: list[str] = []
    manifest = Manifest(credit=credit, exclude=list(exclude))
    tracks = _read_tracks(box_files, videos, manifest, problems)

    excluded = {pattern: [t.name for t in tracks if _matches(t.name, pattern)] for pattern in exclude}
    for pattern in (pattern for pattern, names in excluded.items() if not names):
        say(f"exclude: {pattern} matches no video.")
    left_out = {name for names in excluded.values() for name in names}
    manifest.excluded = sorted(left_out)
    manifest.excluded_objects = {t.object: t.class_name for t in tracks if t.name in left_out}
    tracks = [track for track in tracks if track.name not in left_out]

    if tracks and not problems and not any((videos / track.name).exists() for track in tracks):
        raise NoVideos(
            f"{videos} holds none of the {len(tracks):,} videos, such as {tracks[0].name}. "
            "Correct the path, or attach its disk."
        )
    bad_videos: list[str] = []
    probes = _probe_all(videos, tracks, scratch / "probes.jsonl", workers, bad_videos)
    dropped = Counter(after_end=0, collapsed_at_end=0)
    manifest.videos = [t.place(probes[t.name], problems, dropped) for t in tracks if t.name in probes]
    manifest.dropped = dict(dropped)
    problems[:0] = frame_size.misfits(manifest.videos)  # first, as it explains the boxes that lie outside
    if len(problems) > MAX_ROWS_LISTED:
        problems[MAX_ROWS_LISTED:] = [f"And {len(problems) - MAX_ROWS_LISTED:,} more in the box files."]
    refuse_if_any(problems + bad_videos, BAD_VIDEO_REMEDY if bad_videos else "")
    if not tracks:
        raise UserError(f"{', '.join(map(str, box_files))}: no row names a video that is not excluded.")
    manifest.save(out)


def scan_one(videos: Path, box_files: Sequence[Path], name: str) -> Video:
    """One video, named by its path or the end of it, without reading the others."""
    problems: list[str] = []
    tracks = {track.name: track for track in _read_tracks(box_files, videos, Manifest(), problems)}
    refuse_if_any(problems)
    found = [name] if name in tracks else [n for n in tracks if f"/{videos / n}".endswith(f"/{name}")]
    if len(found) != 1:
        hint = f"It could be {' or '.join(found[:3])}." if found else suggest(name, tracks)
        hint = hint or "Give its box file with --boxes."
        raise UserError(f"{name} does not name one video of the box files. {hint}")
    video = tracks[found[0]].place(probe(videos / found[0]), problems, Counter())
    refuse_if_any(problems)
    return video


def _read_tracks(paths: Sequence[Path], videos: Path, manifest: Manifest, problems: list[str]) -> list[Track]:
    of_toybox, tables = list[BoxFile](), list[BoxFile]()
    for path in paths:
        try:
            file = BoxFile(path)
            (of_toybox if set(toybox.COLUMNS) <= set(file.columns) else tables).append(file)
        except UserError as error:
            problems.append(str(error))
    if of_toybox:
        manifest.source, manifest.credit = "toybox", toybox.CREDIT
    if of_toybox and tables:
        problems.append(f"{tables[0].path} is a box table and {of_toybox[0].path} is Toybox's. Use one kind.")
    tracks = toybox.read_tracks(of_toybox, videos, problems) + boxtable.read_tracks(tables, videos, problems)
    return sorted(tracks, key=lambda track: track.name)


def _matches(name: str, pattern: str) -> bool:
    """A pattern leaves out the videos that it matches, and those in a folder that it matches."""
    name, pattern = (unicodedata.normalize("NFC", text) for text in (name, pattern))
    pattern = str(PurePosixPath(pattern.replace("\\", "/")))
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")


def _probe_all(
    videos: Path, tracks: Sequence[Track], cache: Path, workers: int, problems: list[str]
) -> dict[str, Probe]:
    signatures = {}
    for track in tracks:
        try:
            signatures[track.name] = signature(videos / track.name)
        except (FileNotFoundError, NotADirectoryError):
            problems.append(f"{videos / track.name}: no such video (named in {track.rows[0].where}).")

    probes, still_true = {}, []
    lines = cache.read_text().splitlines(keepends=True) if cache.exists() else []
    for line in lines:
        with suppress(ValueError):  # a kill may have cut the last line short
            name, known_signature, stored = json.loads(line)
            if signatures.get(name) == known_signature:
                probes[name] = Probe(**stored)
                still_true.append(line.rstrip() + "\n")
    if still_true != lines:
        write_text(cache, "".join(still_true))

    new = [name for name in signatures if name not in probes]
    with cache.open("a", buffering=1) as log:
        for name, found in each(
            lambda name: probe(videos / name), new, title="scan", workers=workers, problems=problems
        ):
            probes[name] = found
            log.write(json.dumps([name, signatures[name], vars(found)]) + "\n")
    return probes
