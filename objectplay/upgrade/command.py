"""The upgrade command: bringing a workspace of an earlier release up to date, in place."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from dvc.repo import Repo

from objectplay.core.cache import hashes
from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import md5, read_json, write_text
from objectplay.core.settings import edited_yaml, parse_yaml
from objectplay.params import FILE, TEMPLATE, Params, load, recipe_values
from objectplay.repro import stamps
from objectplay.repro.preflight import is_outdated
from objectplay.repro.run import NO_TRACKS, write_digests
from objectplay.stages import BUILD, BUILDING, LOCK, PIPELINE, RESULTS, SHARDS, STAMPS, TRACKS
from objectplay.upgrade.caches import adopt_crops, adopt_runs
from objectplay.upgrade.declarations import upgrade_pipeline
from objectplay.upgrade.outputs import named_files
from objectplay.workspace.init import FILES, make_watchable
from objectplay.workspace.ownership import Record


def upgrade() -> None:
    """Each step can be repeated, so an upgrade that was stopped is finished by running it again."""
    if not (PIPELINE.exists() and FILE.exists() and Path(".dvc").is_dir()):
        raise UserError(
            "Run `objectplay upgrade` at the root of a workspace, beside dvc.yaml and params.yaml."
        )
    if all(map(is_outdated, (PIPELINE, LOCK))) and not any(SHARDS.glob("*fps/index.json")):
        raise UserError(
            f"{LOCK} records results that are not here, and they could not be kept. Run `dvc pull` or "
            f"`dvc checkout` first. To build everything anew instead, delete {LOCK}."
        )
    params, before = load(), {path: path.read_bytes() for path in (FILE, PIPELINE, LOCK) if path.exists()}
    committed = _git("ls-files") - _git("diff", "--name-only", "--relative", "HEAD")
    if is_outdated(PIPELINE):
        _upgrade_settings()
        upgrade_pipeline()
    is_edited = LOCK.exists() and FILE.stat().st_mtime > LOCK.stat().st_mtime and FILE not in committed
    with edited_yaml(FILE) as tree:
        _upgrade_params(tree, params)
    if is_outdated(LOCK):
        with Repo() as repo:
            say(f"Finished runs that will not be trained again: {adopt_runs(repo)}.")
            adopt_crops(params)
            _adopt_reports(repo, committed)
            _keep_shards(repo, params, is_edited)
    changed = ", ".join(str(path) for path in before if path.read_bytes() != before[path])
    say(f"Upgraded {changed}. Run `dvc repro`, and commit." if changed else "This workspace is up to date.")


def _git(*arguments: str) -> set[Path]:
    return set(
        map(Path, subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.splitlines())
    )


def _adopt_reports(repo: Any, committed: set[Path]) -> None:
    """In a clone the files' dates tell nothing, but git or DVC has a copy of each."""
    for folder in (RESULTS / "report", RESULTS, *Path("studies").glob("*/")):
        paths = (path for path in named_files(folder, "report") if path.parent == folder)
        stored = [path.name for path in paths if path in committed or repo.cache.local.exists(md5(path))]
        Record(folder, "report").end(hashes(folder, stored), obsolete=set())


def _upgrade_params(tree: dict[str, Any], params: Params) -> None:
    """In a file from before recipes, the values that were its defaults become `recipe`, and mean the same."""
    train = tree.get("train")
    if "augment" not in tree and params.data.recipe == "paper" and isinstance(train, dict):
        paper = recipe_values("paper")
        train.update({key: "recipe" for key, value in train.items() if paper.get(f"train.{key}") == value})
    if isinstance(train, dict) and "images_per_object" not in train:  # from before tasks, which set these
        for block, key in (
            ("pairs", "positive"),
            ("model", "backbone"),
            ("model", "weights"),
            ("train", "method"),
        ):
            if (tree.get(block) or {}).get(key) == recipe_values("paper")[f"{block}.{key}"]:
                tree[block][key] = "recipe"
    make_watchable(tree, params.crops.rates)


def _upgrade_settings() -> None:
    """Add the lines that git's and DVC's ignore files have gained."""
    for source in ("gitignore", "dvcignore"):
        own = path.read_text("utf-8").splitlines() if (path := Path(FILES[source])).exists() else []
        lines = re.findall("(?m)^!?/(?:results|data/shards)/.*", (TEMPLATE / source).read_text())
        write_text(path, "\n".join([*own, *(line for line in lines if line not in own), ""]))
    config = Path(FILES["dvcconfig"])
    write_text(config, config.read_text("utf-8").replace("reflink,hardlink,copy", "hardlink,copy"))


def _keep_shards(repo: Any, params: Params, is_edited: bool) -> None:
    """Record the building stages' outputs as they are, so that training can go on without the videos.

    That needs each stage to have run on what the one before wrote last, and these to be the shards that came
    of it. 0.1.0 did not record its source, so there params.yaml must not have been edited since.
    """
    lock, source = parse_yaml(LOCK, LOCK)["stages"], STAMPS / "source"
    stages = [stage for name, stage in lock.items() if name.partition("@")[0] in ("scan", *BUILDING)]
    made = {out["path"]: out["md5"] for stage in stages for out in stage["outs"] if "md5" in out}
    is_current = all(
        made.get(dep["path"], dep["md5"]) == dep["md5"] for s in stages for dep in s.get("deps", [])
    )
    listings = (Path(repo.cache.local.oid_to_path(made[path])) for path in made if "shards" in path)
    listed = "".join(path.read_text() for path in listings if path.exists())
    indexes = [path for rate in params.crops.rates if (path := SHARDS / f"{rate}fps/index.json").exists()]
    is_current &= all(md5(index) in listed for index in indexes)
    if "shard" in lock:  # 0.1.0
        with edited_yaml(LOCK) as tree:
            del tree["stages"]["shard"]
        write_text(BUILD / TRACKS, NO_TRACKS)
        (STAMPS / "track").touch()
        with suppress(FileNotFoundError):
            os.renames(BUILD / "crops.bin", BUILD / "crops/crops.bin")
    if is_current and (source.exists() or not is_edited):
        scanned = read_json(source) if source.exists() else {}
        stamps.write("source", stamps.source_of(params) | scanned | {"manifest": None})
        for index in indexes:
            write_digests(index.parent)
        for name in BUILDING:
            repo.commit(name, force=True, allow_missing=True, relink=False)
    for path in [STAMPS / "profile", STAMPS / "transfer", *STAMPS.glob("dataset-*")]:
        path.unlink(missing_ok=True)
    write_text(LOCK, LOCK.read_text("utf-8").replace("stamps/profile", "stamps/source"))
