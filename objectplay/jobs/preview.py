"""The preview command: choosing what to show."""

from pathlib import Path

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
from objectplay.pipeline.tracking.completion import complete
from objectplay.training.data.index import own_rate
from objectplay.training.data.shards import Shards
from objectplay.workspace.outputs import Output

ROWS, COLUMNS = 12, 12


def sheet(shards: Location, video: str | None, output: Output) -> None:
    """Crops from across a dozen videos, each of another class if it can be, or from across one video."""
    opened = Shards(shards, own_rate(shards))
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


def clip(params: Params, video: str, output: Output) -> str:
    """Draw the boxes into one video, named by its path or the end of it. Returns its full name."""
    manifest = scan(params.with_data(exclude=[]), Pool(1), only=video)
    ((name, info),), tracks = manifest.videos.items(), manifest.tracks
    if manifest.tracker:
        tracks = [complete(*pair) for pair in follow_all(params, manifest, Pool(cores()))]
    output.reserve([target := f"{Path(name).stem}.boxes.mp4"])
    with fetched_video(params.data.videos / name) as path:
        boxed_clip(path, info, tracks, output.staging / target)
    say(f"Wrote {output.folder / target}")
    return name
