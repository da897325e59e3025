"""Users' names as labels in a picture: short enough, in letters that the font has, and no two alike."""

import os
import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

ELLIPSIS = "..."


def distinct_labels(
    names: Sequence[str], can_draw: Callable[[str], bool], fits: Callable[[str], bool]
) -> list[str]:
    r"""A label for each name. A letter that cannot be drawn is spelt as its code, such as \u732b.

    A long name loses its middle, unless that is where it differs. Labels that are still alike are numbered.
    """
    composed = {name: unicodedata.normalize("NFC", name) for name in names}
    spelling = {
        ord(letter): letter.encode("unicode_escape").decode()
        for letter in set("".join(composed.values()))
        if not (letter.isprintable() and can_draw(letter))
    }

    def label(name: str, differs_at: int | None = None, number: str = "") -> str:
        def without(dropped: int) -> str:
            return number + _cut(composed[name], len(composed[name]) - dropped, differs_at).translate(
                spelling
            )

        if fits(without(0)):
            return without(0)
        return without(bisect_left(range(len(composed[name])), True, key=lambda count: fits(without(count))))

    labels = {name: label(name) for name in composed}
    alike = defaultdict(list)
    for name, text in labels.items():
        alike[text].append(name)
    differs_at = {}
    for group in (group for group in alike.values() if len(group) > 1):
        for name in group:
            differs_at[name] = max(
                _shared(composed[name], composed[other]) for other in group if other != name
            )
            labels[name] = label(name, differs_at[name])
    if max(Counter(text.strip() for text in labels.values()).values(), default=0) > 1:
        labels = {name: label(name, differs_at.get(name), f"{n}: ") for n, name in enumerate(composed, 1)}
    return [labels[name] for name in names]


def _shared(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are not paths)


def _cut(text: str, keep: int, differs_at: int | None) -> str:
    """`keep` letters of the text: its two ends, and what stands around `differs_at`."""
    if keep >= len(text):
        return text
    if differs_at is None:
        return text[: keep - keep // 2] + ELLIPSIS + text[len(text) - keep // 2 :]
    end = keep // 4
    middle = keep - 2 * end
    start = max(end, min(differs_at - middle // 2, len(text) - end - middle))
    before, after = ELLIPSIS * (start > end), ELLIPSIS * (start + middle < len(text) - end)
    return text[:end] + before + text[start : start + middle] + after + text[len(text) - end :]
