"""What is wrong between one annotation and another, whichever files they are from."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from objectplay.pipeline.settings import Task
from objectplay.pipeline.sources.annotation import Annotation


def contradictions(annotations: Sequence[Annotation], task: Task) -> Iterator[str]:
    """To tell objects apart, a class is optional, and an object's videos are in both splits."""
    classes: dict[str, Annotation] = {}
    objects: dict[str, Annotation] = {}
    splits: dict[str, Annotation] = {}
    with_class = next((one for one in annotations if one.class_name), None)
    for annotation in annotations:
        same_class = classes.setdefault(_canonical(annotation.class_name), annotation)
        same_object = objects.setdefault(_canonical(annotation.object), annotation)
        same_split = splits.setdefault(annotation.object, annotation) if annotation.split else annotation
        if task == "classes" and with_class and not annotation.class_name:
            yield (
                f"{annotation.where}: {annotation.video} has no class, and {with_class.video} has one. "
                "Move it into its class's folder, or leave it out with `exclude`."
            )
            continue
        if same_class.class_name != annotation.class_name:
            other, fault = same_class, f"class {annotation.class_name} is spelt {same_class.class_name}"
        elif same_object.object != annotation.object:
            other, fault = same_object, f"object {annotation.object} is spelt {same_object.object}"
        elif same_object.class_name != annotation.class_name:
            other, fault = same_object, f"the object id {annotation.object} belongs to another class"
        elif task == "classes" and same_split.split != annotation.split:
            other, fault = (
                same_split,
                f"object {annotation.object} is {annotation.split} here but {same_split.split}",
            )
        else:
            continue
        yield f"{annotation.where}: {fault} in {other.where}. Make them agree."


def _canonical(name: str) -> str:
    """The same for the ways in which people and spreadsheets spell one name, such as 1, 01 and 1.0."""
    letters = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"(?<!\d)(?<!\d[.,])0*(\d+)(?:[.,]0+)?(?![.,]?\d)", r"\1", letters)
