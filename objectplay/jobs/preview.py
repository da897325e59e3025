"""The preview command: choosing what to show."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from objectplay.core.console import say
from objectplay.core.files import digest
from objectplay.core.locations import Location
from objectplay.core.parallel import Pool, cores
from objectplay.jobs.build import scan
from objectplay.jobs.track import follow_all
from objectplay.params import Params
from objectplay.pipeline.media.frame_folder import fetched_video
from objectplay.pipeline.preview.pictures import boxed_clip, contact_sheet
from objectplay.pipeline.sampling.samples import sample_track
from objectplay.pipeline.track import Track
from objectplay.pipeline.tracking.completion import complete
from objectplay.pipeline.video import VideoInfo
from objectplay.training.data.index import own_rate
from objectplay.training.data.shards import Shards
from objectplay.workspace.outputs import Output

ROWS, COLUMNS = 12, 12


class Clip(NamedTuple):
    """A video, and the tracks that were drawn into it."""

    video: str
    info: VideoInfo
    tracks: list[Track]


def sheet(shards: Location, drawn: Clip | Literal[""] | None, output: Output) -> None:
    """Crops from across a dozen videos, each of another class if it can be, or from across the clip's."""
    opened, video = Shards(shards, rate := own_rate(shards)), drawn.video if drawn else None
    if drawn and video not in opened.index.get("excluded", []) and not _has_boxes_of(opened, rate, drawn):
        say(
            f"The clip's boxes are not those that {shards} was built with. "
            "Give preview the same --boxes as build, with any fixes.csv, or build again."
        )
    rows = []
    for split in ("train", "test"):
        samples = opened.samples(split)
        videos, classes = samples["video"], samples["class"]
        _, first, counts = np.unique(samples.codes("track"), return_index=True, return_counts=True)
        for start, count in zip(first, counts, strict=True):
            if video in (None, videos[start]):
                rows.append((classes[start], videos[start], split, samples, range(start, start + count)))
    if not rows:
        say(f"{shards} has no crops of {video}, so there is no contact sheet.")
        return
    seen: dict[str, int] = {}
    place_in_class = {}
    for class_name, name, *_ in sorted(rows, key=lambda row: digest(row[1])):
        place_in_class[name] = seen[class_name] = seen.get(class_name, 0) + 1
    chosen = sorted(
        sorted(rows, key=lambda row: (place_in_class[row[1]], digest(row[1])))[:ROWS], key=lambda row: row[:2]
    )
    captioned = []
    for _, name, split, samples, span in chosen:
        numbers = np.unique(np.linspace(span[0], span[-1], COLUMNS).round().astype(int))
        captioned.append((f"{name} ({split})", [samples.jpeg(number) for number in numbers]))
    contact_sheet(captioned, output.staging / "crops.jpg")
    say(f"Wrote {output.folder / 'crops.jpg'}")


def _has_boxes_of(shards: Shards, rate: int, drawn: Clip) -> bool:
    samples = shards.samples("train", "test").where("video", [drawn.video])
    built, sampled = (
        sorted([frame, *box] for rows in parts for frame, box in zip(rows["frame"], rows["box"], strict=True))
        for parts in ([samples], [sample_track(track, drawn.info, [rate]) for track in drawn.tracks])
    )
    return len(built) == len(sampled) and np.allclose(built, sampled, atol=0.5)


def clip(params: Params, video: str, output: Output) -> Clip:
    """Draw the boxes into one video, named by its path or the end of it."""
    manifest = scan(params.with_data(exclude=[]), Pool(1), only=video)
    ((name, info),), tracks = manifest.videos.items(), manifest.tracks
    if manifest.tracker:
        tracks = [complete(*pair, info) for pair in follow_all(params, manifest, Pool(cores()))]
    output.reserve([target := f"{Path(name).stem}.boxes.mp4"])
    with fetched_video(params.data.videos / name) as path:
        boxed_clip(path, info, tracks, output.staging / target)
    say(f"Wrote {output.folder / target}")
    return Clip(name, info, tracks)
