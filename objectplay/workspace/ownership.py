"""Telling the files that objectplay wrote from a user's files of the same names, by what they hold."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache

from objectplay.core.errors import refuse_if_any
from objectplay.core.files import digest
from objectplay.core.locations import Location, read_start, signature
from objectplay.training.data.index import FIRST_MEMBER

# What stands near the start of each kind of file, in every release.
MARKS = {
    "manifest.json": rb'^\{"videos":(\[\{"name":|\{".*":\{"size_bytes":)',
    "tracks.json": rb'^\{"completed":\[',
    "boxes.html": rb'<meta name="generator" content="objectplay review">',
    "counts.json": rb'^\{\s*"samples": \{\s*"\d+fps"',
    "boxes.parquet": rb"^PAR1",
    "crops.parquet": rb"^PAR1",
    "*.bin": rb"^\xff\xd8",
    "index.json": rb'^\{\s*"format_version": \d+,\s*"rate": \d+,\s*"classes":',
    "README.md": rb"^---\n.*# Object crops at \d+ fps.*made with objectplay",
    "*.tar": FIRST_MEMBER,
    "run.json": rb'^\{\s*"format_version": \d+,\s*"architecture":.*"train_steps":',
    "history.csv": rb"^epoch,loss,accuracy,spread,views_per_second\b",
    "head.safetensors": rb'"__metadata__":\{"identity":""\}',
    "metrics.json": rb'^\{\s*("(instance_)?top1":.*)?"n_test":.*"(scored_on|n_unreadable)":',
    "provenance.json": rb'^\{\s*"settings":.*"encoder": "[0-9a-f]{32}"',
    "predictions.csv": rb"^(key,object|image),class,prediction\r?\n",
    "objects.csv": rb"^object,class,images(,top1,knn_top1\b|,instance_top1\b|\n)",
    "similarity.csv": rb"^motion,gap_seconds,pairs,similarity\r?\n",
    "dvc.yaml": rb"^# Written by `objectplay study`",
    "report.html": rb"<title>(Study|Run) .*font-variant-numeric: tabular-nums",
    "tables.md": rb"^## Table .*\n\| Setting \|",
    "table-*.csv": rb"^setting\b",
    "*.boxes.mp4": rb"x264 - core.* subme=1 .* threads=1 .* crf=20\.0 ",
}
# Files with no such mark are ours where they lie beside this one, which is written with them.
COMPANIONS = {
    "samples.parquet": ("index.json", "README.md"),
    "encoder.pt": ("run.json", "head.safetensors"),
    "pairs.png": ("run.json", "head.safetensors"),
    "confusion.png": ("objects.csv",),
    "neighbours.png": ("objects.csv",),
    **{f"table-*.{kind}": ("report.html", "tables.md") for kind in ("png", "svg", "pdf", "tex")},
}
MARK_WITHIN_BYTES = 4096


def is_ours(path: Location) -> bool:
    if not path.is_file():
        return False
    if path.suffix == ".tar" and (index := path.with_name("index.json")).is_file():
        listed = _listed_shards(index, digest(signature(index)))
        if listed is not None:  # a listed shard is ours even if it is damaged
            return path.name in listed
    if beside := companions(path):
        return any(is_ours(path.with_name(name)) for name in beside)
    start = read_start(path, MARK_WITHIN_BYTES)
    return any(
        fnmatchcase(path.name, name) and re.search(mark, start, re.DOTALL) for name, mark in MARKS.items()
    )


@lru_cache(maxsize=8)
def _listed_shards(index: Location, version: str) -> set[str] | None:
    """Read once for all of a folder's shards, as an index has an entry for each video."""
    with suppress(ValueError, KeyError):
        return (
            {shard["name"] for shard in json.loads(index.read_bytes())["shards"]} if is_ours(index) else None
        )
    return None


def companions(path: Location) -> tuple[str, ...]:
    return next((beside for name, beside in COMPANIONS.items() if fnmatchcase(path.name, name)), ())


def refuse_to_replace(paths: Iterable[Location]) -> None:
    """Refuse if any of these paths, which are about to be written, holds something that we did not write."""
    refuse_if_any(
        [f"{path} is in the way: objectplay did not write it." for path in paths if _taken(path)],
        "Move it, or choose another output folder.",
    )


def _taken(path: Location) -> bool:
    return path.parent.is_file() or ((path.exists() or path.is_symlink()) and not is_ours(path))
