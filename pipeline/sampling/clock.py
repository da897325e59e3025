"""The sampling clock: which frame stands for each step of a rate."""

from fractions import Fraction

import numpy as np

from objectplay.core.errors import UserError
from objectplay.pipeline.track import Track
from objectplay.pipeline.video import VideoInfo

MAX_STEPS = 500_000  # in one video and rate: 46 hours at 3 fps


def nearest_frames(times: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The index of the time nearest to each target, the earlier one on a tie."""
    after = np.searchsorted(times, targets).clip(max=len(times) - 1)
    before = (after - 1).clip(min=0)
    return np.where(targets - times[before] <= times[after] - targets, before, after)


def sample_by_time(ticks: np.ndarray, time_base: Fraction, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Steps, and the frame nearest to each. A frame serves only its nearest step; others are holes."""
    # In this unit frames and steps both lie on whole numbers, so ties are exact.
    times, step_length = ticks * (time_base.numerator * rate), time_base.denominator
    end = times[-1] + (times[-1] - times[-2]) // 2 if len(times) > 1 else 0
    targets = np.arange(0, end + 1, step_length)
    frames = nearest_frames(times, targets)
    closest_first = np.argsort(np.abs(times[frames] - targets), kind="stable")
    frames, first = np.unique(frames[closest_first], return_index=True)
    return closest_first[first], frames


def sample(track: Track, video: VideoInfo, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """The steps of a rate for a track, and their frames."""
    if video.photographs:  # at any rate, each one that has a box
        return np.array(track.frames, np.int64), np.array(track.frames, np.int64)
    if clock := track.clock:
        if clock.rate % rate:
            valid = [divisor for divisor in range(1, clock.rate + 1) if clock.rate % divisor == 0]
            raise UserError(f"crops.rates: these boxes allow the rates {valid}, not {rate}.")
        frames = np.array(clock.frames[:: clock.rate // rate] if rate <= clock.top_rate else [], np.int64)
        return np.arange(len(frames)), frames
    ticks, time_base = video.ticks(), Fraction(video.time_base)
    if (steps := int(ticks[-1]) * time_base * rate) > MAX_STEPS:
        raise UserError(
            f"{track.video} has {int(steps):,} steps at {rate} fps, and the limit is {MAX_STEPS:,}. "
            "Lower crops.rates, or cut the video."
        )
    return sample_by_time(ticks, time_base, rate)
