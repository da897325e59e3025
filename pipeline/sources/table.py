"""The box table: boxes for any videos but Toybox's."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from objectplay.core.errors import UserError
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.csv_file import BadRow, BoxFile
from objectplay.pipeline.track import Box

NAME, CREDIT = "box table", ""


def recognises(path: Path) -> bool:
    return True


def read(paths: Sequence[Path], videos: Path, problems: list[str]) -> list[Annotation]:
    annotations: dict[str, Annotation] = {}

    @cache
    def annotation_for(video: str, class_name: str, name: str, split: str) -> Annotation:
        if not (video and class_name and name):
            raise BadRow("video, class and object must all be filled in, in every row.")
        if split.lower() not in ("", "train", "test"):
            raise BadRow(f"split must be train or test, not {split!r}.")
        class_name, name = (unicodedata.normalize("NFC", text) for text in (class_name, name))
        object_id = name if name.startswith(f"{class_name}_") else f"{class_name}_{name}"
        given = Annotation(_video_name(video, videos), class_name, object_id, split.lower())
        annotation = annotations.setdefault(given.video, given)
        for what in ("class_name", "object", "split"):
            if getattr(annotation, what) != getattr(given, what):
                raise BadRow(
                    f"{annotation.video} has {what.removesuffix('_name')} {getattr(given, what)!r} here and "
                    f"{getattr(annotation, what)!r} in {annotation.rows[0].where}. "
                    "A video has one class, object and split."
                )
        return annotation

    def take(file: BoxFile, where: str, box: Box | None, when: str, *labels: str) -> None:
        if "frame" in file.columns:
            row = Row(where, box, frame=file.whole_number(when, "frame", least=0))
        elif (seconds := file.number(when, "time")) >= 0:
            row = Row(where, box, seconds=seconds)
        else:
            raise BadRow(f"time counts seconds from the first frame, and cannot be {when}.")
        video, class_name, name, *split = labels
        annotation_for(video, class_name, name, "".join(split)).rows.append(row)

    for path in paths:
        try:
            file = BoxFile(path)
            when = [name for name in ("frame", "time") if name in file.columns]
            split = ["split"] if "split" in file.columns else []
            if len(when) != 1:
                raise UserError(f"{file.where}: needs a frame column or a time column, and not both.")
            file.read([*when, "video", "class", "object", *split], partial(take, file), problems)
        except UserError as error:
            problems.append(str(error))
    problems.extend(_contradictions(list(annotations.values())))
    return list(annotations.values())


def _video_name(cell: str, videos: Path) -> str:
    path = PurePosixPath(cell.replace("\\", "/"))
    if PureWindowsPath(cell).anchor or ".." in path.parts or "\0" in cell:
        raise BadRow(f"video must be a path within the video folder, not {cell!r}.")
    # macOS stores an accent apart from its letter; a spreadsheet stores the two as one.
    spellings = [str(path), *(unicodedata.normalize(form, str(path)) for form in ("NFC", "NFD"))]
    return next((name for name in spellings if (videos / name).exists()), spellings[0])


def _canonical(name: str) -> str:
    """The same for the ways in which people and spreadsheets spell one name, such as 1, 01 and 1.0."""
    letters = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"(?<!\d)(?<!\d[.,])0*(\d+)(?:[.,]0+)?(?![.,]?\d)", r"\1", letters)


def _contradictions(annotations: Sequence[Annotation]) -> list[str]:
    """What is wrong between one video and another."""
    found = []
    classes: dict[str, Annotation] = {}
    objects: dict[str, Annotation] = {}
    for annotation in annotations:
        same_class = classes.setdefault(_canonical(annotation.class_name), annotation)
        same_object = objects.setdefault(_canonical(annotation.object), annotation)
        if same_class.class_name != annotation.class_name:
            other, fault = same_class, f"class {annotation.class_name} is spelt {same_class.class_name}"
        elif same_object.object != annotation.object:
            other, fault = same_object, f"object {annotation.object} is spelt {same_object.object}"
        elif same_object.class_name != annotation.class_name:
            other, fault = same_object, f"the object id {annotation.object} belongs to another class"
        elif bool(annotation.split) != bool(annotations[0].split):
            other, fault = annotations[0], "split is for all rows or none, but is given only here or only"
        elif same_object.split != annotation.split:
            other, fault = (
                same_object,
                f"object {annotation.object} is {annotation.split} here but {same_object.split}",
            )
        else:
            continue
        found.append(f"{annotation.rows[0].where}: {fault} in {other.rows[0].where}. Make them agree.")
    return found
