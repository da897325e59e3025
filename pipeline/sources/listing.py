"""Which objects there are in which videos: those that the box files name, and those that a keyword adds."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from objectplay.core.console import say
from objectplay.core.errors import NoVideos, UserError
from objectplay.pipeline.settings import Inputs
from objectplay.pipeline.sources import read_annotations
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.consistency import contradictions
from objectplay.pipeline.sources.layout import object_id, other_layout, other_layout_of_objects
from objectplay.pipeline.sources.subsets import with_splits_of_subsets
from objectplay.pipeline.sources.video_folder import VideoFolder, stem


@dataclass
class Listing:
    annotations: list[Annotation]  # those without rows are of videos that no box file names
    excluded: list[str]
    excluded_objects: dict[str, str]  # with their classes
    source: str
    credit: str
    unused_fixes: list[Annotation]  # of videos that are excluded or gone


def list_objects(inputs: Inputs, videos: VideoFolder, problems: list[str]) -> Listing:
    sources, every = read_annotations(inputs.box_files, videos, problems, apart=inputs.keyword == "auto")
    every = with_splits_of_subsets(every, problems)
    fixes = [one for one in every if one.is_fix and inputs.keyword == "auto"]
    if gone := {one.video for one in fixes if not videos.exact(one.video)}:
        say(f"Not using the fixes of videos that are not in {videos.root}: {', '.join(sorted(gone))}.")
        every = [one for one in every if not (one.is_fix and one.video in gone)]
    every = _with_fixes_labelled(every, videos) if inputs.keyword == "auto" else every
    names = {one.video for one in every}
    if inputs.keyword and not videos.names:
        raise NoVideos(f"{videos.root} holds no video and no folder of frames. Correct the path.")
    unnamed = [name for name in videos.names if name not in names] if inputs.keyword else []
    excluded = _excluded(names.union(unnamed), inputs.exclude)
    for name in unnamed:
        try:
            every.append(_from_path(name, videos))
        except UserError as error:
            problems.extend([] if name in excluded else [str(error)])
    by_path = [one for one in every if one.is_fix or not one.rows]
    if inputs.task == "classes" and inputs.keyword and by_path and not any(one.class_name for one in by_path):
        every = _with_own_classes(every)
    kept = [one for one in every if one.video not in excluded]
    problems.extend(contradictions(kept, inputs.task))
    problems.extend(_show_labels([one for one in kept if one.video in videos.labelled], videos))
    splits = {one.object: one.split for one in every if one.split and inputs.task == "classes"}
    return Listing(
        annotations=[one if one.split else replace(one, split=splits.get(one.object, "")) for one in kept],
        excluded=sorted(excluded),
        excluded_objects={one.object: one.class_name for one in every if one.video in excluded},
        source=", ".join(filter(None, [inputs.keyword, *(source.NAME for source in sources)])),
        credit=next((source.CREDIT for source in sources if source.CREDIT), inputs.credit),
        unused_fixes=[one for one in fixes if one.video in gone or one.video in excluded],
    )


def _from_path(video: str, videos: VideoFolder) -> Annotation:
    class_name, name, split, motion = videos.labels(video)
    return Annotation(video, class_name, object_id(class_name, name), split, motion)


def _show_labels(found: list[Annotation], videos: VideoFolder) -> Iterator[str]:
    """Say what the paths were taken for. Yields the problem, if they plainly mean something else."""
    counts = [len({getattr(one, key) for one in found} - {""}) for key in ("video", "object", "class_name")]
    if found:
        first = found[0]
        of_class = f", of the class {first.class_name}" if first.class_name else ""
        kinds = "videos" if all(stem(one.video) != one.video for one in found) else "videos or folders"
        example = f"{first.video} shows {first.object}{of_class}"
        paths, objects, classes = counts
        say(f"From the paths: {paths:,} {kinds}, {objects:,} objects, {classes:,} classes. {example}.")
    if videos.layout:
        return
    if videos.task == "objects":
        if other := other_layout_of_objects({stem(one.video): stem(one.video) != one.video for one in found}):
            yield other
    elif other := other_layout(stem(one.video) for one in found):
        yield f'{other}. If the paths do say class and object, set it to "{{class}}/{{object}}".'


def _with_fixes_labelled(annotations: list[Annotation], videos: VideoFolder) -> list[Annotation]:
    """A fix corrects boxes. Its names, which may be outdated, only tell apart the objects of one video."""
    named, fixed = defaultdict[str, dict[str, Annotation]](dict), defaultdict[str, set[str]](set)
    for one in annotations:
        if one.is_fix:
            fixed[one.video].add(one.object)
        else:
            named[one.video].setdefault(one.object, one)

    def labelled(fix: Annotation) -> Annotation:
        others = named[fix.video]
        if fix.object in others or max(len(others), len(fixed[fix.video])) > 1:
            return _with_rows(others.get(fix.object, fix), fix.rows)
        own = next(iter(others.values()), None) or replace(_from_path(fix.video, videos), is_fix=True)
        return _with_rows(own, fix.rows)

    return [labelled(one) if one.is_fix else one for one in annotations]


def _with_rows(one: Annotation, rows: list[Row]) -> Annotation:
    """Its labels alone, as an export's annotation would read the rows in its own units."""
    return Annotation(
        one.video, one.class_name, one.object, one.split, one.motion, rows, one.group, one.is_fix
    )


def _with_own_classes(annotations: list[Annotation]) -> list[Annotation]:
    """Where only a box file gives classes, each other object is a class of its own."""
    if not any(one.class_name for one in annotations):
        return annotations
    if without := [one.video for one in annotations if not one.class_name]:
        say(f"{len(without):,} videos, such as {without[0]}, have no class. Each is named after its object.")
    return [
        one if one.class_name else replace(one, class_name=one.object, object=f"{one.object}_{one.object}")
        for one in annotations
    ]


def _excluded(names: set[str], patterns: Sequence[str]) -> set[str]:
    excluded: set[str] = set()
    for pattern in dict.fromkeys(patterns):
        matched = {name for name in names if _matches(name, pattern)}
        if not matched:
            say(f"exclude: {pattern} matches no video.")
        excluded |= matched
    return excluded


def _matches(name: str, pattern: str) -> bool:
    """A pattern leaves out the videos that it matches, and those in a folder that it matches."""
    name, pattern = (unicodedata.normalize("NFC", text) for text in (name, pattern))
    pattern = str(PurePosixPath(pattern.replace("\\", "/")))
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")
