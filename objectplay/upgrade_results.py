"""Taking over the work of objectplay 0.1, wherever today's code would give the same result."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common.settings import parse_yaml
from objectplay import finished_runs, revisions
from objectplay.declared import LOCK
from objectplay.outputs import Output

# That release knew a stage's code by a digest of its text. With each, the revision that it agrees with.
RELEASED = {
    "pretrain": ("14bb45222cc20f608ed28bb73a92bbb2", 1),
    "extract": ("80ec40d5ca139f2738964957ff3b8440", 2),  # for the videos that pipeline.extract names
}


def adopt_kept(output: Output, name: str, stage: str) -> None:
    """Give that release's checkpoint or crops today's version, so that `Output.kept` finds them."""
    code, revision = RELEASED[stage]
    old = output.scratch / "kept" / name / code
    if revision == revisions.REVISIONS[stage] and old.exists():
        old.rename(old.with_name(revisions.version(stage)))


def adopt_runs() -> int:
    """Keep each run that DVC has recorded, for its stage to find. Returns their number."""
    from dvc.repo import Repo

    code, revision = RELEASED["pretrain"]
    if revision != revisions.REVISIONS["pretrain"]:
        return 0
    stamp = {"path": "stamps/pretrain", "md5": hashlib.md5(f"{code}\n".encode()).hexdigest()}
    adopted = set()
    with Repo() as repo:
        for record in _records(Path(repo.stage_cache.cache_dir)):
            if not any(stamp.items() <= dependency.items() for dependency in record.get("deps", [])):
                continue  # another stage, or edited code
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
