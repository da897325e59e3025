"""A track's samples: the frame of each step, its interpolated box, and the square to cut out."""

from collections.abc import Sequence

import numpy as np

from objectplay.pipeline.sampling import clock, geometry
from objectplay.pipeline.track import BOX_SOURCES, LEFT_OUT, Track
from objectplay.pipeline.video import VideoInfo


def boxes_at(track: Track, video: VideoInfo, frames: np.ndarray) -> np.ndarray:
    """The clipped box at each of the frames; NaN where there is none."""
    if not track.frames:
        return np.full((len(frames), 4), np.nan)
    given = np.array([box or [np.nan] * 4 for box in track.boxes], np.float64)
    given[np.isin(track.sources, LEFT_OUT)] = np.nan
    ticks = video.ticks()
    clipped = geometry.clip(given, *video.sizes(track.frames).T)
    return geometry.interpolate(ticks[frames], ticks[track.frames], clipped)


def crops_of(video: VideoInfo, boxes: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The rectangle to cut out for each box, in its frame."""
    width, height = video.sizes(frames).T
    return geometry.square(boxes, width, height, video.pixel_aspect)


def sample_track(track: Track, video: VideoInfo, rates: Sequence[int]) -> dict[str, np.ndarray]:
    """Columns with a row for each sample, by rate and step. `box_source` is a place in BOX_SOURCES."""
    steps, frames = zip(*(clock.sample(track, video, rate) for rate in rates), strict=True)
    rows = {"rate": np.repeat(rates, list(map(len, steps))), "step": np.concatenate(steps)}
    rows["frame"] = frame = np.concatenate(frames)
    rows["timestamp"] = video.seconds()[frame]
    rows["box"] = boxes_at(track, video, frame)
    rows = {name: values[~np.isnan(rows["box"][:, 0])] for name, values in rows.items()}
    rows["crop"] = crops_of(video, rows["box"], rows["frame"]).astype(np.int64)
    rows["box_source"] = _sources_at(track, rows["frame"])
    return rows


def _sources_at(track: Track, frames: np.ndarray) -> np.ndarray:
    """What lies between a model's boxes is the model's too, and likewise for the whole frame."""
    given = np.array([BOX_SOURCES.index(source) for source in track.sources], np.int8)
    after = np.searchsorted(track.frames, frames)
    beside = np.maximum(given[after], given[after - 1])
    between = beside * (beside >= BOX_SOURCES.index("whole"))
    return np.where(np.array(track.frames)[after] == frames, given[after], between)
