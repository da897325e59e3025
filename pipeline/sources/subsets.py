"""The split that a labelling tool's subsets give."""

import re
from dataclasses import replace

from objectplay.core.console import say
from objectplay.pipeline.sources.annotation import Annotation

_TEST = re.compile(r"(?<![a-z])test(ing|set)?(?![a-z])", re.IGNORECASE)
_VALIDATION = re.compile(r"(?<![a-z])(val|valid|validation|dev|eval)(?![a-z])", re.IGNORECASE)
_TRAIN = re.compile(r"train", re.IGNORECASE)


def with_splits_of_subsets(annotations: list[Annotation], problems: list[str]) -> list[Annotation]:
    """The test subset is test, or else the validation subset. Without either, the split is drawn."""
    names = sorted({one.subset for one in annotations} - {""})
    others = [name for name in names if not _TRAIN.search(name)]
    held_out = list(filter(_TEST.search, others)) or list(filter(_VALIDATION.search, others))
    splits = {name: "test" if name in held_out else "train" for name in names}
    if not held_out:
        if len(names) > 1:
            say(f"None of the subsets {', '.join(names)} is named test or validation, so they give no split.")
        return annotations
    say(f"Subsets: {', '.join(f'{name} is {split}' for name, split in splits.items())}.")
    problems.extend(
        f"{one.where}: is in the subset {one.subset}, but its path says {one.split}. Make them agree."
        for one in annotations
        if one.split and one.subset and (_TRAIN.search(one.subset) or one.subset in held_out)
        if one.split != splits[one.subset]
    )
    return [replace(one, split=one.split or splits.get(one.subset, "")) for one in annotations]
