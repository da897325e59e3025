"""The split into training and test objects."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from common.errors import refuse_if_any
from common.files import digest
from pipeline.manifest import Video
from pipeline.settings import Split


def assign(videos: Iterable[Video], settings: Split, excluded: Mapping[str, str] = {}) -> dict[str, str]:
    """Each object's split: the source's, or else drawn within its class.

    `excluded` gives the class of each excluded video's object. They are in the draw, so that excluding
    one object moves no other.
    """
    splits = {}
    undecided = defaultdict(set)
    for video in videos:
        splits[video.object] = video.split or "train"
        if not video.split:
            undecided[video.class_name].add(video.object)
    for class_name, objects in undecided.items():
        objects.update(name for name, of_class in excluded.items() if of_class == class_name)
        count = min(max(1, round(len(objects) * settings.test_fraction)), len(objects) - 1)
        # Each object draws its own lot, so that adding one does not reshuffle the others.
        drawn = sorted(objects, key=lambda name: digest(settings.seed, name))[:count]
        splits.update(dict.fromkeys(drawn, "test"))
    return splits


def refuse_shared_videos(videos: Iterable[Video], splits: Mapping[str, str]) -> None:
    """Refuse a video that is in both splits, as a copy or a link."""
    first: dict[str, Video] = {}
    problems: dict[str, str] = {}  # one for each content
    for video in videos:
        other = first.setdefault(video.probe.content, video)
        if splits[other.object] != splits[video.object]:
            problems[video.probe.content] = (
                f"{other.name} ({other.object}, {splits[other.object]}) and {video.name} ({video.object}, "
                f"{splits[video.object]}) are the same video."
            )
    refuse_if_any(list(problems.values()), "Exclude one of each pair, or put both objects in one split.")
