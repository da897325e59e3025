"""The boxes stage: one row for each sample, with its frame, box, crop and split."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import digest, write_json
from objectplay.pipeline.manifest import Manifest
from objectplay.pipeline.sampling import holdout, split
from objectplay.pipeline.sampling.samples import sample_track
from objectplay.pipeline.settings import Split
from objectplay.pipeline.stages import tables
from objectplay.pipeline.track import BOX_SOURCES, Track


def boxes(
    manifest: Manifest, built_from: str, rates: Sequence[int], settings: Split, out: Path, counts_out: Path
) -> None:
    """Write the table of samples, ordered by track, rate and step, and a count of what it holds.

    `built_from` is a digest of the manifest's file, for the shards' index.
    """
    sampled = [(track, sample_track(track, manifest.videos[track.video], rates)) for track in manifest.tracks]
    tracks = [track for track, rows in sampled if len(rows["step"])]
    unsampled = sorted(set(manifest.videos) - {track.video for track in tracks})
    nothing_found = sorted({track.video for track in manifest.tracks if track.nothing_found})
    if others := sorted(set(unsampled) - set(nothing_found)):
        say(
            "These videos give no sample, as they are dropped or no step falls among their boxes: "
            + ", ".join(others)
        )
    filmed = [track for track in manifest.tracks if not manifest.videos[track.video].photographs]
    lone = [t.video for t in filmed if sum(map(bool, t.boxes)) == 1 and "tracked" not in t.sources]
    if lone:
        say(
            f"These videos have one box, so give one sample at most: {', '.join(lone)}. "
            "Frames are sampled from a video's first box to its last, so give a box about once a second, "
            "or add `auto` to the boxes to follow the object from this one."
        )
    columns = {name: np.concatenate([rows[name] for _, rows in sampled]) for name in sampled[0][1]}
    for rate in sorted(set(rates) - set(np.unique(columns["rate"]).tolist())):
        raise UserError(f"No video gives a sample at {rate} fps. Add boxes, or take it out of crops.rates.")

    classes = sorted({track.class_name for track in tracks}, key=lambda name: (name.casefold(), name))
    class_ids = {name: number for number, name in enumerate(classes)}
    frames = [rows["frame"] for _, rows in sampled if len(rows["step"])]
    of_track = pa.table(
        {
            "key_stem": _key_stems(tracks),
            "class": [track.class_name for track in tracks],
            "class_id": [class_ids[track.class_name] for track in tracks],
            "object": [track.object for track in tracks],
            "video": [track.video for track in tracks],
            "motion": [track.motion for track in tracks],
        }
    )
    of_sample = np.repeat(np.arange(len(tracks)), list(map(len, frames)))
    is_test = columns["frame"] >= np.array(_first_test_frames(manifest, tracks, frames, settings))[of_sample]
    table = of_track.take(of_sample).append_column("split", pa.array(np.where(is_test, "test", "train")))
    columns["box_source"] = np.array(BOX_SOURCES)[columns["box_source"]]
    for name, values in columns.items():
        array = pa.array(values.ravel())
        if values.ndim == 2:
            array = pa.ListArray.from_arrays(np.arange(len(values) + 1, dtype=np.int32) * 4, array)
        table = table.append_column(name, array)
    if any(track.outlines for track in tracks):
        outlines = [t.outlines.get(str(f), "") for t, own in zip(tracks, frames, strict=True) for f in own]
        table = table.append_column("outline", pa.array(outlines))

    drawn = manifest.task == "objects" or any(not track.split for track in tracks)
    note: dict[str, Any] = {
        "classes": classes,
        "source": manifest.source,
        "credit": manifest.credit,
        "settings": {"split": settings.model_dump() if drawn else "given", "exclude": manifest.exclude},
        "built_from": built_from,
        "excluded": manifest.excluded,
        "videos": {track.video: manifest.videos[track.video].content for track in tracks},
    }
    if manifest.task != "classes":
        note["settings"]["task"] = manifest.task
    counts = _counts(table, manifest, unsampled)
    if manifest.tracker or nothing_found:
        note["nothing_found"], counts["videos"]["nothing_found"] = nothing_found, len(nothing_found)
    tables.save(out, table, note)
    write_json(counts_out, counts)
    for name, of_rate in counts["samples"].items():
        say(f"{name}: {of_rate['all']:,} samples, {of_rate['test']:,} of them test.")
    if changed := [f"{what} {count}" for what, count in counts["boxes"].items() if count]:
        say(f"Boxes: {', '.join(changed)}.")


def _first_test_frames(
    manifest: Manifest, tracks: list[Track], frames: list[np.ndarray], settings: Split
) -> list[float]:
    """For each of the sampled tracks, the frame from which on it is in the test split."""
    if manifest.task == "objects":
        return holdout.first_test_frames(tracks, list(map(np.unique, frames)), manifest.videos, settings)
    splits = split.assign(manifest.tracks, settings, manifest.excluded_objects)
    split.refuse_shared_videos(tracks, manifest.videos, splits)
    return [0 if splits[track.object] == "test" else holdout.NONE for track in tracks]


def _key_stems(tracks: Sequence[Track]) -> list[str]:
    """The start of each track's sample keys: readable, safe as a file name, free of dots, and distinct."""
    tracks_in_video = Counter(track.video for track in tracks)
    stems = []
    for track in tracks:
        letters = unicodedata.normalize("NFKD", Path(track.video).stem).encode("ascii", "ignore").decode()
        identity = [track.video] if tracks_in_video[track.video] == 1 else [track.video, track.object]
        stems.append("_".join([*re.findall("[A-Za-z0-9]+", letters[:60]), digest(*identity)[:12]]))
    return stems


def _counts(table: pa.Table, manifest: Manifest, unsampled: list[str]) -> dict[str, Any]:
    samples: dict[str, dict[str, Any]] = {}
    groups = Counter(zip(*(table[name].to_pylist() for name in ("rate", "split", "class")), strict=True))
    for (rate, part, class_name), count in sorted(groups.items()):
        of_rate = samples.setdefault(f"{rate}fps", {"all": 0, "train": 0, "test": 0, "classes": {}})
        of_rate["all"] += count
        of_rate[part] += count
        of_rate["classes"].setdefault(class_name, {"train": 0, "test": 0})[part] = count
    return {
        "samples": samples,
        "videos": {
            "sampled": len(manifest.videos) - len(unsampled),
            "without_samples": len(unsampled),
            "excluded": len(manifest.excluded),
        },
        "boxes": {
            "repaired": sum(track.sources.count("repaired") for track in manifest.tracks),
            "out_of_view": sum(track.boxes.count(None) for track in manifest.tracks),
            **{f"dropped_{reason}": count for reason, count in manifest.dropped.items()},
        },
    }
