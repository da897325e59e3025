"""Messages and progress bars. Both go to stderr, and users' text is never read as markup."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_EVERY_SECONDS = 10

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    _console.print(message)


@contextmanager
def progress(title: str, total: int, *, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(count=1, note=None)`. A terminal gets a bar, a log a line now and then.

    Without a title, nothing is shown.
    """
    left, show = TimeRemainingColumn(elapsed_when_finished=True), bool(title)
    bar = Progress(
        TextColumn(title, markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        left,
        TextColumn("{task.fields[note]}", markup=False),
        console=_console,
        refresh_per_second=2,
        disable=not (show and _console.is_terminal and total > done),
    )
    task_id = bar.add_task(title, total=total, completed=done, note="")
    task = bar.tasks[0]
    logged = time.monotonic()

    def advance(count: int = 1, note: str | None = None) -> None:
        nonlocal logged
        bar.update(task_id, advance=count, note=note or task.fields["note"])
        if show and bar.disable and time.monotonic() - logged > LOG_EVERY_SECONDS:
            logged = time.monotonic()
            state = "done" if task.finished else f"{left.render(task)} left"
            say(f"{title} {task.completed:.0f}/{total}, {state}. {task.fields['note']}")

    with bar:
        yield advance
