"""The split of the task `objects`."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from objectplay.pipeline.sampling.holdout import first_test_frames
from objectplay.pipeline.settings import Split
from objectplay.pipeline.track import Track


def held_out(counts, seed=0, splits=None, contents=None):
    """How many frames of each video are. A video's object is the first letter of its name."""
    tracks = [Track(name, "", name[0], "", (splits or {}).get(name, ""), [], [], []) for name in counts]
    videos = {name: SimpleNamespace(content=(contents or {}).get(name, name), markers=[]) for name in counts}
    frames = [10 * np.arange(count) for count in counts.values()]
    firsts = first_test_frames(tracks, frames, videos, Split(test_fraction=0.2, seed=seed))
    return {name: int((own >= first).sum()) for name, own, first in zip(counts, frames, firsts, strict=True)}


@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), st.integers(0, 9))
def test_of_several_videos_one_whole_one_is_held_out_whatever_the_other_objects(lengths, seed):
    counts = {f"a{number}": length for number, length in enumerate(lengths)}
    found = held_out(counts, seed)
    ((name, count),) = ((name, count) for name, count in found.items() if count)
    assert count == counts[name] <= sum(lengths) / 2
    assert held_out({"b1": 5, "b2": 5} | counts, seed).items() >= found.items()


def test_of_an_only_video_or_of_copies_it_is_the_last_stretch():
    assert held_out({"a": 20, "b": 2, "c": 1}) == {"a": 4, "b": 1, "c": 0}
    assert held_out({"a1": 10, "a2": 10}, contents={"a2": "a1"}) == {"a1": 2, "a2": 2}


def test_a_given_split_counts_where_it_leaves_the_object_something_to_train_on():
    splits = {"a1": "test", "a2": "train", "b1": "test", "b2": "test"}
    assert held_out({"a1": 30, "a2": 3, "b1": 9, "b2": 4}, splits=splits) == {
        "a1": 30,
        "a2": 0,
        "b1": 0,
        "b2": 4,
    }
