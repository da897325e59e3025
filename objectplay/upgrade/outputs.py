"""Adopting what releases up to 0.2.0 wrote, which has no record. A file that is in doubt is left alone."""

import json
import re
from contextlib import suppress
from pathlib import Path

from objectplay.core.cache import hashes
from objectplay.core.files import digest, fingerprint
from objectplay.core.locations import Location, chunks
from objectplay.training.data.index import checksums

_RESULTS = "provenance.json predictions.csv"
# By job: the file that it wrote last, what that holds, and the job's other files.
_WRITTEN_LAST = {
    "pretrain": ("run.json", '"train_steps":', "encoder.pt head.safetensors history.csv pairs.png"),
    "evaluate": (
        "metrics.json",
        '"scored_on":',
        f"{_RESULTS} objects.csv similarity.csv confusion.png neighbours.png",
    ),
    "transfer": ("metrics.json", '"n_unreadable":', _RESULTS),
    "report": ("report.html", "font-variant-numeric: tabular-nums", "tables.md"),
}
_FIRST_CARD = "840324d0ef268025875b7884b5aca54e"  # a digest of the lines that only 0.1.0's data card has


def adopt(folder: Location, job: str) -> dict[str, str]:
    """The SHA-256 of each file that the job is known to have written."""
    if job == "shard":
        return _of_shards(folder) | _review_page(folder)
    if not isinstance(folder, Path):
        return {}
    if job == "track":  # the scratch folder of a box table has its fingerprint
        notes = {note.name: note.parents[3].stem[1:] for note in folder.glob(".*.scratch/kept/written/1/*")}
        tables = hashes(folder, notes.values())
        return {n: tables[n] for n in tables if fingerprint(folder / n) in notes} | _review_page(folder)
    if job not in _WRITTEN_LAST:
        return {}
    name, mark, others = _WRITTEN_LAST[job]
    last = (
        folder.parent if job == folder.name == "report" and not (folder / name).exists() else folder
    ) / name
    if not last.is_file() or mark not in (text := last.read_text(errors="replace")):
        return {}
    names = [name, *others.split(), *re.findall(r'href="(?:report/)?(table-[^"/]*)"', text)]
    for table in re.findall(r"<h2>Table ([\w-]+)\.", text):  # 0.1.0's page has no links
        names += [f"table-{table}{end}" for end in (".csv", "-accuracy.png", "-loss.png", "-similarity.png")]
    found, written = hashes(folder, names), last.stat().st_mtime_ns
    return {name: found[name] for name in found if (folder / name).stat().st_mtime_ns <= written}


def _review_page(folder: Location) -> dict[str, str]:
    page = folder / "boxes.html"
    if not page.is_file() or (folder / ".objectplay-track.json").exists():
        return {}
    return hashes(folder, [page.name]) if b'content="objectplay review"' in next(chunks(page), b"") else {}


def _of_shards(folder: Location) -> dict[str, str]:
    """The index has the hashes of the other files. The data card is ours if no line has been added to it."""
    if not (folder / "index.json").is_file():
        return {}
    import pyarrow.parquet as pq

    from objectplay.pipeline.stages.card import data_card

    try:
        index = json.loads((folder / "index.json").read_bytes())
        found = (
            checksums(index) | {"samples.parquet": index["samples_sha256"]} | hashes(folder, ["index.json"])
        )
    except (ValueError, LookupError, TypeError):
        return {}
    with suppress(ValueError, OSError), (folder / "samples.parquet").open("rb") as file:
        ours = data_card(index, pq.ParquetFile(file).read()).splitlines()
        added = [line for line in (folder / "README.md").read_text("utf-8").splitlines() if line not in ours]
        if not added or digest(added) == _FIRST_CARD:
            found |= hashes(folder, ["README.md"])
    return found
