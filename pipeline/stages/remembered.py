"""A job for each video, whose result is kept for as long as the video's files stay as they are."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from objectplay.core.files import write_text
from objectplay.core.parallel import Arguments, Job, Pool


def remembered(
    job: Job,
    calls: Mapping[str, Arguments],
    signatures: Mapping[str, Any],
    log: Path,
    pool: Pool,
    problems: list[str],
) -> dict[str, Any]:
    """Each name's result, as JSON gives it back. `log` has a line for each, written as it finishes."""
    results, still_true = {}, []
    lines = log.read_text().splitlines(keepends=True) if log.exists() else []
    for line in lines:
        with suppress(ValueError):  # a kill may have cut the last line short
            name, known_signature, stored = json.loads(line)
            if signatures.get(name) == known_signature:
                results[name] = stored
                still_true.append(line.rstrip() + "\n")
    if still_true != lines:
        write_text(log, "".join(still_true))

    new = {name: calls[name] for name in signatures if name not in results}
    with log.open("a", buffering=1) as file:
        for name, found in pool.map(job, new, title="scan", problems=problems):
            file.write((line := json.dumps([name, signatures[name], found])) + "\n")
            results[name] = json.loads(line)[2]
    return results
