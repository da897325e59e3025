"""The split into training and test objects."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from objectplay.core.errors import refuse_if_any
from objectplay.core.files import digest
from objectplay.core.groups import connected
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
    # Objects that share a video or a group stay on one side, as they are seen behind one another's crops.
    links = ((t.object, link) for t in tracks if not t.split for link in (t.video, (t.group or t.object,)))
    together, left = connected(links), Counter(classes.values())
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


def refuse_shared_videos(
    tracks: Sequence[Track], videos: Mapping[str, VideoInfo], splits: Mapping[str, str]
) -> None:
    """Refuse footage that is in both splits: under one name, as a copy or a link, or as a cut."""
    marks = {name: {video.content, *video.markers} for name, video in videos.items()}
    trained: dict[str, Track] = {}
    for track in (track for track in tracks if splits[track.object] == "train"):
        trained |= dict.fromkeys(marks[track.video], track)
    problems = {}  # one for each video
    for track in (track for track in tracks if splits[track.object] == "test"):
        others = {trained[mark].video: trained[mark] for mark in marks[track.video] if mark in trained}
        for name, other in sorted(others.items()):
            shared, fewer = (
                len(marks[name] & marks[track.video]),
                min(len(marks[name]), len(marks[track.video])) - 1,
            )
            # A title that many videos open with is a small part of each.
            if shared >= fewer or (shared > 1 and 3 * shared >= fewer):
                pair = sorted(f"{one.video} ({one.object}, {splits[one.object]})" for one in (other, track))
                problems[track.video] = f"{' and '.join(pair)} are the same video, or share a part of one."
    refuse_if_any(list(problems.values()), "Exclude one of each pair, or put both objects in one split.")
