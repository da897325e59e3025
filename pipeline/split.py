"""The split into training and test objects."""

from collections import defaultdict
from collections.abc import Iterable

from common.files import digest
from pipeline.manifest import Video
from pipeline.settings import Split


def assign(videos: Iterable[Video], settings: Split) -> dict[str, str]:
    """Each object's split: the source's, or else drawn within its class."""
    splits = {}
    undecided = defaultdict(set)
    for video in videos:
        splits[video.object] = video.split or "train"
        if not video.split:
            undecided[video.class_name].add(video.object)
    for objects in undecided.values():
        count = min(max(1, round(len(objects) * settings.test_fraction)), len(objects) - 1)
        # Each object draws its own lot, so that adding one does not reshuffle the others.
        drawn = sorted(objects, key=lambda name: digest(settings.seed, name))[:count]
        splits.update(dict.fromkeys(drawn, "test"))
    return splits
