"""The boxes stage: one row for each sample, with its frame, box, crop and split."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from common.console import say
from common.errors import UserError
from common.files import digest, write_json
from pipeline import clock, geometry, split, tables
from pipeline.manifest import Manifest, Video
from pipeline.settings import Split

SOURCES = np.array(["interpolated", "annotated", "repaired"])


def boxes_at(video: Video, frames: np.ndarray) -> np.ndarray:
    """The clipped box at each of the frames; NaN where there is none."""
    if not video.frames:
        return np.full((len(frames), 4), np.nan)
    given = np.array([box or [np.nan] * 4 for box in video.boxes], np.float64)
    ticks = video.probe.ticks()
    clipped = geometry.clip(given, video.probe.width, video.probe.height)
    return geometry.interpolate(ticks[frames], ticks[video.frames], clipped)


def crops_of(video: Video, boxes: np.ndarray) -> np.ndarray:
    return geometry.square(boxes, video.probe.width, video.probe.height, video.probe.pixel_aspect)


def boxes(manifest_path: Path, rates: Sequence[int], settings: Split, out: Path, counts_out: Path) -> None:
    """Write the table of samples, ordered by video, rate and step, and a count of what it holds."""
    manifest = Manifest.load(manifest_path)
    sampled = [(video, _sample(video, rates)) for video in manifest.videos]
    unsampled = [video.name for video, rows in sampled if not len(rows["step"])]
    if unsampled:
        say(f"These videos give no sample, as no step falls among their boxes: {', '.join(unsampled)}")
    if lone := [video.name for video in manifest.videos if sum(map(bool, video.boxes)) == 1]:
        say(
            f"These videos have one box, so give one sample at most: {', '.join(lone)}. "
            "Frames are sampled from a video's first box to its last, so give a box about once a second."
        )
    videos = [video for video, rows in sampled if len(rows["step"])]
    columns = {name: np.concatenate([rows[name] for _, rows in sampled]) for name in sampled[0][1]}
    for rate in sorted(set(rates) - set(np.unique(columns["rate"]).tolist())):
        raise UserError(f"No video gives a sample at {rate} fps. Add boxes, or take it out of crops.rates.")

    classes = sorted({video.class_name for video in videos}, key=lambda name: (name.casefold(), name))
    class_ids = {name: number for number, name in enumerate(classes)}
    splits = split.assign(manifest.videos, settings, manifest.excluded_objects)
    split.refuse_shared_videos(videos, splits)
    of_video = pa.table(
        {
            "key_stem": [_key_stem(video.name) for video in videos],
            "class": [video.class_name for video in videos],
            "class_id": [class_ids[video.class_name] for video in videos],
            "object": [video.object for video in videos],
            "video": [video.name for video in videos],
            "motion": [video.motion for video in videos],
            "split": [splits[video.object] for video in videos],
        }
    )
    lengths = [len(rows["step"]) for _, rows in sampled if len(rows["step"])]
    table = of_video.take(np.repeat(np.arange(len(videos)), lengths))
    columns["box_source"] = SOURCES[columns["box_source"]]
    for name, values in columns.items():
        array = pa.array(values.ravel())
        if values.ndim == 2:
            array = pa.ListArray.from_arrays(np.arange(len(values) + 1, dtype=np.int32) * 4, array)
        table = table.append_column(name, array)

    drawn = any(not video.split for video in videos)
    note = {
        "classes": classes,
        "source": manifest.source,
        "credit": manifest.credit,
        "settings": {"split": settings.model_dump() if drawn else "given", "exclude": manifest.exclude},
        "excluded": manifest.excluded,
        "videos": {video.name: video.probe.content for video in videos},
    }
    tables.save(out, table, note)
    counts = _counts(table, manifest, unsampled)
    write_json(counts_out, counts)
    for name, of_rate in counts["samples"].items():
        say(f"{name}: {of_rate['all']:,} samples, {of_rate['test']:,} of them test.")
    if changed := [f"{what} {count}" for what, count in counts["boxes"].items() if count]:
        say(f"Boxes: {', '.join(changed)}.")


def _sample(video: Video, rates: Sequence[int]) -> dict[str, np.ndarray]:
    steps, frames = zip(*(clock.sample(video, rate) for rate in rates), strict=True)
    rows = {"rate": np.repeat(rates, list(map(len, steps))), "step": np.concatenate(steps)}
    rows["frame"] = frame = np.concatenate(frames)
    rows["timestamp"] = video.probe.seconds()[frame]
    rows["box"] = boxes_at(video, frame)
    rows = {name: values[~np.isnan(rows["box"][:, 0])] for name, values in rows.items()}
    rows["crop"] = crops_of(video, rows["box"]).astype(np.int64)
    source = dict.fromkeys(video.frames, 1) | dict.fromkeys(video.repaired, 2)
    rows["box_source"] = np.array([source.get(frame, 0) for frame in rows["frame"].tolist()], np.int8)
    return rows


def _key_stem(video: str) -> str:
    """Readable, safe as a file name, free of dots, and distinct for each video."""
    letters = unicodedata.normalize("NFKD", Path(video).stem).encode("ascii", "ignore").decode()
    return "_".join([*re.findall("[A-Za-z0-9]+", letters[:60]), digest(video)[:12]])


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
            "repaired": sum(len(video.repaired) for video in manifest.videos),
            "out_of_view": sum(video.boxes.count(None) for video in manifest.videos),
            **{f"dropped_{reason}": count for reason, count in manifest.dropped.items()},
        },
    }
