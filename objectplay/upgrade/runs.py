"""Taking over the runs that objectplay 0.1 trained, if today's code would train the same."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from objectplay.core.settings import parse_yaml
from objectplay.repro import finished_runs
from objectplay.stages import LOCK, STAMPS
from objectplay.workspace.first_release import agreeing_code


def made_by_release(record: dict[str, Any], stage: str) -> bool:
    """Whether DVC's record is of this stage, with that release's unedited code, and still holds."""
    code = agreeing_code(stage)
    stamp = {"path": str(STAMPS / stage), "md5": hashlib.md5(f"{code}\n".encode()).hexdigest()}
    return bool(code) and any(stamp.items() <= dependency.items() for dependency in record.get("deps", []))


def adopt_runs() -> int:
    """Keep each run that DVC has recorded, for its stage to find. Returns their number."""
    from dvc.repo import Repo

    adopted = set()
    with Repo() as repo:
        for record in _records(Path(repo.stage_cache.cache_dir)):
            if not made_by_release(record, "pretrain"):
                continue
            outs = {
                Path(out["path"]): Path(repo.cache.local.oid_to_path(out["md5"])) for out in record["outs"]
            }
            files = {path.name: cached for path, cached in outs.items() if cached.exists()}
            if set(finished_runs.FILES) <= set(files):
                run = next(path.parent for path in outs if path.name == "run.json")
                finished_runs.keep(run, files)
                adopted.add((run, files["run.json"]))
    return len(adopted)


def _records(run_cache: Path) -> Iterator[dict[str, Any]]:
    """The stages in DVC's run cache, and in the lock files of the workspace and its studies."""
    for path in run_cache.glob("*/*/*"):
        yield parse_yaml(path, path)
    for path in [LOCK, *Path().glob(f"studies/*/{LOCK}")]:
        yield from parse_yaml(path, path)["stages"].values()
