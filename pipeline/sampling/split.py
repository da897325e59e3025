"""The split into training and test objects."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from objectplay.core.errors import refuse_if_any
from objectplay.core.files import digest
from objectplay.pipeline.settings import Split
from objectplay.pipeline.track import Track
from objectplay.pipeline.video import VideoInfo


def assign(tracks: Sequence[Track], settings: Split, excluded: Mapping[str, str] = {}) -> dict[str, str]:
    """Each object's split: the source's, or else drawn within its class, which keeps one for training.

    `excluded` gives the class of each excluded video's object. They are in the draw, so that excluding
    one object moves no other.
    """
    splits, classes = {}, {}
    for track in tracks:
        splits[track.object] = track.split or "train"
        if not track.split:
            classes[track.object] = track.class_name
    drawn_classes = set(classes.values())
    classes = {name: of_class for name, of_class in excluded.items() if of_class in drawn_classes} | classes
    by_class = defaultdict(list)
    # Each object draws its own lot, so that adding one does not reshuffle the others.
    for name in sorted(classes, key=lambda name: digest(settings.seed, name)):
        by_class[classes[name]].append(name)
    together, left = _together([track for track in tracks if not track.split]), Counter(classes.values())
    for class_name, objects in sorted(by_class.items()):
        count = max(1, round(len(objects) * settings.test_fraction))
        for name in objects:
            if len(objects) - left[class_name] >= count:
                break
            group = together.get(name, {name})
            taken = Counter(classes[member] for member in group)
            if splits.get(name) != "test" and all(left[c] > taken[c] for c in taken):
                splits.update(dict.fromkeys(group, "test"))
                left.subtract(taken)
    return splits


def _together(tracks: Sequence[Track]) -> dict[str, set[str]]:
    """The objects that each must share its split with: they are seen behind one another's crops."""
    groups = {track.object: {track.object} for track in tracks}
    first: dict[tuple[str, str], str] = {}
    for track in tracks:
        for link in (("video", track.video), ("group", track.group or track.object)):
            small, large = sorted(
                (groups[track.object], groups[first.setdefault(link, track.object)]), key=len
            )
            if small is not large:
                large |= small
                groups.update(dict.fromkeys(small, large))
    return groups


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
