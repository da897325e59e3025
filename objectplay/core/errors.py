"""The error that a user can fix."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class UserError(Exception):
    """Shown without a traceback. The message names the file, row or key, and the remedy."""


class Fatal(UserError):
    """No other video would fare better, so the work on all of them stops."""


class NoVideos(UserError):
    """None of the videos is on this machine, which may still train on shards built elsewhere."""


def refuse_if_any(problems: Sequence[str], remedy: str = "") -> None:
    """Raise one error that lists every problem."""
    if len(problems) > 1:
        problems = ["there are several problems.", *(f"  {problem}" for problem in problems)]
    if problems:
        raise UserError("\n".join([*problems, remedy]).rstrip())


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, if one is close."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0.65)
    return f"Did you mean {nearest[0]}?" if nearest else ""


@contextmanager
def out_of_memory(remedy: str) -> Iterator[None]:
    """Turn a failed allocation into a message. torch and OpenCV tell one only by their error's text."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        signs = ("out of memory", "can't allocate memory", "insufficient memory", "bad_alloc", "alloc_failed")
        if isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs):
            raise UserError(f"Out of memory. {remedy}") from None
        raise
