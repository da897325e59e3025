"""The split into training and test objects."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from objectplay.core.errors import refuse_if_any
from objectplay.core.files import digest
from objectplay.pipeline.settings import Split
from objectplay.pipeline.track import Track
from objectplay.pipeline.video import VideoInfo


def assign(tracks: Iterable[Track], settings: Split, excluded: Mapping[str, str] = {}) -> dict[str, str]:
    """Each object's split: the source's, or else drawn within its class.

    `excluded` gives the class of each excluded video's object. They are in the draw, so that excluding
    one object moves no other.
    """
    splits = {}
    undecided = defaultdict(set)
    for track in tracks:
        splits[track.object] = track.split or "train"
        if not track.split:
            undecided[track.class_name].add(track.object)
    for class_name, objects in undecided.items():
        objects.update(name for name, of_class in excluded.items() if of_class == class_name)
        count = min(max(1, round(len(objects) * settings.test_fraction)), len(objects) - 1)
        # Each object draws its own lot, so that adding one does not reshuffle the others.
        drawn = sorted(objects, key=lambda name: digest(settings.seed, name))[:count]
        splits.update(dict.fromkeys(drawn, "test"))
    return splits


def refuse_shared_videos(
    tracks: Iterable[Track], videos: Mapping[str, VideoInfo], splits: Mapping[str, str]
) -> None:
    """Refuse a video that is in both splits, under one name or as a copy or a link."""
    first: dict[str, Track] = {}
    problems: dict[str, str] = {}  # one for each content
    for track in tracks:
        content = videos[track.video].content
        other = first.setdefault(content, track)
        if splits[other.object] != splits[track.object]:
            problems[content] = (
                f"{other.video} ({other.object}, {splits[other.object]}) and {track.video} ({track.object}, "
                f"{splits[track.object]}) are the same video."
            )
    refuse_if_any(list(problems.values()), "Exclude one of each pair, or put both objects in one split.")
