"""The error that a user can fix."""

import difflib
from collections.abc import Iterable, Sequence


class UserError(Exception):
    """Shown without a traceback. The message names the file, row or key, and the remedy."""


class NoVideos(UserError):
    """None of the videos is on this machine, which may still train on shards built elsewhere."""


def refuse_if_any(problems: Sequence[str], remedy: str = "") -> None:
    """Raise one error that lists every problem."""
    if len(problems) > 1:
        problems = ["there are several problems.", *(f"  {problem}" for problem in problems)]
    if problems:
        raise UserError("\n".join([*problems, remedy]).rstrip())


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0)
    return f"Did you mean {nearest[0]}?" if nearest else ""
