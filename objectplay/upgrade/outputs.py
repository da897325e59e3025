"""Adopting what releases up to 0.2.0 wrote, which has no record. A file that is in doubt is left alone."""

import json
import re
from contextlib import suppress
from pathlib import Path

from objectplay.core.cache import hashes
from objectplay.core.files import digest, fingerprint
from objectplay.core.locations import Location, chunks
from objectplay.training.data.index import checksums

LAST_FILE_SECONDS = 2
_SCORES = "provenance.json predictions.csv objects.csv similarity.csv confusion.png neighbours.png"
# By job: the file that it wrote last, what that holds, and the job's other files.
_WRITTEN_LAST = {
    "pretrain": ("run.json", '"train_steps":', "encoder.pt head.safetensors history.csv pairs.png"),
    "evaluate": ("metrics.json", '"scored_on":', _SCORES),
    "transfer": ("metrics.json", '"n_unreadable":', "provenance.json predictions.csv"),
    "report": ("report.html", "font-variant-numeric: tabular-nums", "tables.md report/tables.md"),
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
    # The last file was written right after the others, so one with a later date has been edited.
    dates = {path: path.stat().st_mtime for path in named_files(folder, job)}
    last, *others = dates.values() or [0]
    if not any(0 <= last - date < LAST_FILE_SECONDS for date in others):
        return {}
    return hashes(folder, (path.name for path in dates if path.parent == folder and dates[path] <= last))


def named_files(folder: Path, job: str) -> list[Path]:
    """The file that the job wrote last, and the others that it names or implies."""
    if job not in _WRITTEN_LAST:
        return []
    name, mark, others = _WRITTEN_LAST[job]
    top = folder.parent if job == folder.name == "report" and not (folder / name).exists() else folder
    if not (top / name).is_file() or mark not in (text := (top / name).read_text(errors="replace")):
        return []
    names = [name, *others.split(), *re.findall(r'href="((?:report/)?table-[^"/]*)"', text)]
    for table in re.findall(r"<h2>Table ([\w-]+)\.", text):  # 0.1.0's page has no links
        names += [f"table-{table}{end}" for end in (".csv", "-accuracy.png", "-loss.png", "-similarity.png")]
    return [top / name for name in names if (top / name).is_file()]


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
        found = checksums(index) | {"samples.parquet": index["samples_sha256"]}
    except (ValueError, LookupError, TypeError):
        return {}
    with suppress(ValueError, OSError), (folder / "samples.parquet").open("rb") as file:
        ours = data_card(index, pq.ParquetFile(file).read()).splitlines()
        added = [line for line in (folder / "README.md").read_text("utf-8").splitlines() if line not in ours]
        if not added or digest(added) == _FIRST_CARD:
            found |= hashes(folder, ["README.md"])
    return found | hashes(folder, ["index.json"])
