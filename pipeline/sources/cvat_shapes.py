"""The shapes in CVAT's XML: the box around each, and which of them are one object."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.pipeline.sampling import geometry
from objectplay.pipeline.sources.annotation import Row
from objectplay.pipeline.sources.exports import Numbered, has_area, number, with_gaps
from objectplay.pipeline.track import Box

OUTLINES = ("box", "polygon", "ellipse", "mask")
OTHER_SHAPES = ("points", "polyline", "skeleton", "cuboid")
UNLABELLED = "interpolated"  # the source of a row without a box, where no one has said that it is hidden


Shapes = list[tuple[Element, Row]]  # a track's


class Loose(NamedTuple):
    """A shape on one frame."""

    label: str
    group: str
    id: str  # that its object gets, if this is its first shape
    row: Row


def row_of(shape: Element, owner: Element, frame: int, where: str) -> Row:
    """`owner` is its track, or else the shape itself."""
    outside = shape.get("outside") == "1"  # it still has coordinates
    source = "interpolated" if shape.get("keyframe") == "0" and not outside else "annotated"
    box = None if outside else _around(shape.tag, _numbers(shape, where))
    return Row(where, box, frame, source="tracked" if owner.get("source") == "auto" else source)


def objects_of(drawn: dict[Element, Shapes], step: int, where: str) -> list[Numbered]:
    """The objects in one task's tracks. CVAT writes each shape that is in no track as a track too."""
    drawn = {track: sorted(shapes, key=lambda shape: shape[1].frame or 0) for track, shapes in drawn.items()}
    shown = {track: rows for track in drawn if (rows := [row for _, row in drawn[track] if row.box])}
    lasting = Counter(track.get("label", "") for track, rows in shown.items() if len(rows) > 1)
    loose = _loose({track: rows[0] for track, rows in shown.items() if len(rows) == 1}, lasting)
    is_dense = _is_dense([drawn[track] for track in shown], step, where)
    parts = [
        (
            Numbered(
                track.get("id", str(place)), track.get("label", ""), _rows(drawn[track], step, is_dense)
            ),
            track.get("group_id", ""),
        )
        for place, track in enumerate(shown)
        if track not in loose
    ]
    groups = {shape.id: shape.group for shape in loose.values()}
    for one in joined(list(loose.values()), "Draw them as tracks"):
        parts.append((one._replace(rows=with_gaps(one.rows, step, UNLABELLED)), groups[one.id]))
    objects = _merged(parts, lasting, step) if is_dense else [part for part, _ in parts]
    if len(objects) < len(shown):
        say(
            f"{where}: by label and group, {len(shown):,} tracks and shapes are joined into {len(objects):,}."
        )
    return objects


def _loose(single: dict[Element, Row], lasting: Counter[str]) -> dict[Element, Loose]:
    """Of the tracks of one frame, those that are not each an object.

    Each is where all of a label's are on one frame, as prompts for tracking are, or in a crowd of tracks.
    """
    shapes = {
        track: Loose(track.get("label", ""), track.get("group_id", ""), track.get("id", ""), row)
        for track, row in single.items()
    }
    frames: dict[str, Counter[int | None]] = defaultdict(Counter)
    for shape in (shape for shape in shapes.values() if has_area(shape.row.box)):
        frames[shape.label][shape.row.frame] += not shape.group
    labels = {
        label
        for label, own in frames.items()
        if len(own) > 1 and not (lasting[label] and max(own.values()) > 1)
    }
    return {track: shape for track, shape in shapes.items() if shape.label in labels}


def _rows(shapes: Shapes, step: int, is_dense: bool) -> list[Row]:
    rows = [row for _, row in shapes]
    for (start, first), (end, last) in pairwise(shapes):
        if first.box and last.box and not (is_dense and (last.frame or 0) - (first.frame or 0) > step):
            rows += _turning(start, end, (first, last))
    return with_gaps(rows, step, UNLABELLED) if is_dense else rows


def _merged(parts: list[tuple[Numbered, str]], lasting: Counter[str], step: int) -> list[Numbered]:
    """Parts that are never seen together are one object if they share a group, or a label of one track."""
    objects, firsts = [], dict[tuple[str, str], Numbered]()
    for part, group in parts:
        may_join = group or lasting[part.class_name] == 1
        first = firsts.setdefault((part.class_name, group), part) if may_join else part
        own, others = ({row.frame: row for row in one.rows if row.box} for one in (part, first))
        if own.keys() & others.keys():
            objects.append(part)
        else:
            first.rows[:] = with_gaps(list((others | own).values()), step, UNLABELLED)
    return objects


def _is_dense(tracks: list[Shapes], step: int, where: str) -> bool:
    """CVAT writes every frame that was not deleted. Other programs write only keyframes."""
    pairs = [(a, b) for shapes in tracks for (_, a), (_, b) in pairwise(shapes) if a.box and b.box]
    regular = sum((b.frame or 0) - (a.frame or 0) <= step for a, b in pairs)
    if 2 * regular > len(pairs) or any(s.get("keyframe") == "0" for shapes in tracks for s, _ in shapes):
        return True
    if pairs:
        say(f"{where}: most frames have no row. They are taken to lie between keyframes, not to be deleted.")
    return False


def _turning(start: Element, end: Element, rows: tuple[Row, Row]) -> Iterator[Row]:
    """The rows between two of a track, where the box around the turned shape does not move in a line."""
    first, count = rows[0].frame or 0, (rows[1].frame or 0) - (rows[0].frame or 0)
    if count < 2 or start.tag != end.tag or not (start.get("rotation") or end.get("rotation")):
        return
    if start.tag in ("box", "ellipse"):
        source = "tracked" if rows[0].source == "tracked" else "interpolated"
        ends = _numbers(start, rows[0].where), _numbers(end, rows[1].where)
        for step, shape in enumerate(geometry.between(*ends, np.arange(1, count) / count), start=1):
            yield Row(rows[0].where, _around(start.tag, shape), first + step, source=source)


def joined(shapes: Sequence[Loose], remedy: str) -> list[Numbered]:
    """A label's shapes are one object, unless a frame has two, or several groups span several frames."""
    by_label = defaultdict(list)
    for shape in shapes:
        by_label[shape.label].append(shape)
    tracks = []
    for label, alike in by_label.items():
        groups: dict[str, list[Loose]] = defaultdict(list)
        for shape in alike:
            groups[shape.group].append(shape)
        frames = {group: {shape.row.frame for shape in own} for group, own in groups.items()}
        lasting = sum(len(own) > 1 for group, own in frames.items() if group)
        if lasting < 2 and sum(map(len, frames.values())) == len(set().union(*frames.values())):
            groups = {"": alike}
        tracks += [Numbered(own[0].id, label, _one_a_frame(own, remedy)) for own in groups.values()]
    return tracks


def _one_a_frame(shapes: Sequence[Loose], remedy: str) -> list[Row]:
    """The shapes of a group are the parts of one object."""
    rows: dict[int | None, Row] = {}
    for shape in sorted(shapes, key=lambda shape: not has_area(shape.row.box)):
        row = rows.setdefault(shape.row.frame, shape.row)
        if row is shape.row or not has_area(shape.row.box):
            continue
        if not shape.group:
            raise UserError(
                f"{shape.row.where}: two shapes are labelled {shape.label}, and nothing says which object "
                f"each is. {remedy}, or give each object its own group."
            )
        corners = np.array([row.box, shape.row.box]).reshape(2, 2, 2).cumsum(axis=1).reshape(4, 2)
        rows[row.frame] = row._replace(box=geometry.around(corners))
    return list(rows.values())


def _numbers(shape: Element, where: str) -> list[float]:
    """Its left, top, width and height before it is turned, and its degrees."""

    def values(*names: str) -> list[float]:
        return [number(shape.get(name), name, where) for name in names]

    if shape.tag == "mask":
        return [*values("left", "top", "width", "height"), 0]
    if shape.tag == "polygon":
        points = [point.partition(",")[::2] for point in shape.get("points", "").split(";")]
        return [*geometry.around(np.array([[number(v, "a point", where) for v in p] for p in points])), 0]
    if shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        left, top, right, bottom = x - across, y - down, x + across, y + down
    else:
        left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
    return [left, top, right - left, bottom - top, number(shape.get("rotation", 0), "rotation", where)]


def _around(tag: str, numbers: list[float]) -> Box:
    left, top, width, height, degrees = numbers
    if tag == "ellipse":
        return geometry.around_ellipse(numbers[:4], degrees)
    return geometry.around_rotated(numbers[:4], degrees, (left + width / 2, top + height / 2))
