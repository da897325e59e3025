"""Properties of the sampling clock, the boxes and the split."""

from fractions import Fraction
from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from objectplay.pipeline.sampling import geometry, split
from objectplay.pipeline.sampling.clock import sample_by_time
from objectplay.pipeline.settings import Split

sides = st.integers(2, 2000)
fractions = st.floats(0, 1)


@given(sides, sides, st.tuples(fractions, fractions), st.tuples(*[st.floats(0.5, 3000)] * 2), fractions)
def test_a_crop_lies_in_the_frame_and_holds_the_clipped_box(width, height, point, size, before):
    frame = np.array([width, height])
    inside = 0.2 + np.multiply(point, frame - 0.4)
    box = np.concatenate([inside - before * np.array(size), size])[None]
    clipped = geometry.clip(box, width, height)[0]
    assert clipped[:2] == pytest.approx(np.maximum(box[0, :2], 0))
    assert clipped[:2] + clipped[2:] == pytest.approx(np.minimum(box[0, :2] + box[0, 2:], frame))
    crop = geometry.square(clipped[None], width, height)[0]
    assert (crop[:2] >= 0).all() and (crop[:2] + crop[2:] <= frame).all()
    assert (crop[:2] <= clipped[:2] + 1e-5).all()
    assert (crop[:2] + crop[2:] >= clipped[:2] + clipped[2:] - 1e-5).all()
    assert (crop[2:] == np.minimum(crop[2:].max(), frame)).all() and crop[2:].max() < clipped[2:].max() + 2


def test_squaring():
    boxes = np.array([[500, 400, 300, 100], [1800, 0, 100, 400], [100, 500, 1500, 200.0]])
    expected = [[500, 300, 300, 300], [1520, 0, 400, 400], [100, 0, 1500, 1080]]
    assert geometry.square(boxes, 1920, 1080).tolist() == expected


@given(st.dictionaries(st.integers(0, 40), st.none() | st.tuples(*[st.floats(1, 900)] * 4), min_size=1))
def test_interpolation(rows):
    times = sorted(rows)
    boxes = np.array([rows[time] or [np.nan] * 4 for time in times])
    for time, box in enumerate(geometry.interpolate(np.arange(42), np.array(times), boxes)):
        before = max((t for t in times if t <= time), default=None)
        after = min((t for t in times if t >= time), default=None)
        if not (rows.get(before) and rows.get(after)):
            assert np.isnan(box).all()
        elif before == after:
            assert tuple(box) == rows[time]
        else:
            share = (time - before) / (after - before)
            assert box == pytest.approx(np.array(rows[before]) * (1 - share) + np.array(rows[after]) * share)


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=25), st.integers(1, 12), st.sampled_from([12, 30, 50])
)
def test_the_clock_follows_its_definition(intervals, rate, ticks_per_second):
    ticks = [0, *accumulate(intervals)]
    times = [Fraction(tick, ticks_per_second) for tick in ticks]
    steps_of = {}
    for step in range(int((times[-1] + (times[-1] - times[-2]) / 2) * rate) + 1):
        distance, frame = min((abs(time - Fraction(step, rate)), frame) for frame, time in enumerate(times))
        steps_of.setdefault(frame, []).append((distance, step))
    steps, frames = sample_by_time(np.array(ticks), Fraction(1, ticks_per_second), rate)
    assert dict(zip(frames, steps, strict=True)) == {
        frame: min(found)[1] for frame, found in steps_of.items()
    }


@pytest.mark.parametrize(
    ("objects", "share", "tested"), [(1, 0.1, 0), (2, 0.1, 1), (2, 0.9, 1), (30, 0.1, 3)]
)
def test_the_split_is_by_object_within_each_class(objects, share, tested):
    tracks = [
        SimpleNamespace(class_name=c, object=f"{c}_{n}", split="", video=f"{c}{n}", group="")
        for c in "aab"
        for n in range(objects)
    ]
    splits = split.assign(tracks, Split(test_fraction=share, seed=0))
    assert (
        sorted(name[0] for name, part in splits.items() if part == "test") == ["a"] * tested + ["b"] * tested
    )
    assert splits == split.assign(tracks[::-1], Split(test_fraction=share, seed=0))
    if objects == 30:
        assert splits != split.assign(tracks, Split(test_fraction=share, seed=1))
