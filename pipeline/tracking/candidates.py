"""Where the search's choice is close: the other candidates, and what the object's other videos show."""

from collections.abc import Sequence

import numpy as np

from objectplay.pipeline.sampling.geometry import intersection
from objectplay.pipeline.tracking.things import Found

CLOSE, MOST = 0.5, 4  # a candidate's share of the best score; their number
SAME = 0.8  # the cosine from which two candidates are taken for one thing
CLEARLY = 0.15  # by so much a candidate must be more like the other videos' object than the first choice is


def runners_up(found: Sequence[Found], tracked: Sequence[np.ndarray | None]) -> list[Found]:
    """The things that scored nearly as high as the first, and are neither the tracked one nor part of it."""
    kept: list[Found] = []
    for one in found[1:]:
        box = tracked[one.place]
        is_apart = box is None or intersection(box, one.box) < 0.5 * one.box[2:].prod()
        is_new = all(one.features @ other.features < SAME for other in kept)
        if one.score >= CLOSE * found[0].score and is_apart and is_new:
            kept.append(one)
    return kept[:MOST]


def choice_by_others(features: Sequence[Sequence[float]], of_others: Sequence[Sequence[float]]) -> int:
    """Which of a video's things the other videos show. It is the first, unless it clearly is another."""
    if not of_others:
        return 0
    likeness = np.array(features) @ np.mean(of_others, axis=0)
    return int(likeness.argmax()) if likeness.max() > likeness[0] + CLEARLY else 0
