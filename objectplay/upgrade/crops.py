"""Turning objectplay 0.1's crops.bin, which is its crop files end to end, back into those files."""

from pathlib import Path
from typing import Any

from objectplay.core.errors import UserError
from objectplay.core.files import atomic, md5, read_json
from objectplay.jobs.build import crops_cache
from objectplay.pipeline.stages import crop_files, tables
from objectplay.stages import BOXES, BUILD, CROPS_TABLE, MANIFEST
from objectplay.upgrade.runs import made_by_release
from objectplay.workspace import first_release
from objectplay.workspace.init import dvc
from objectplay.workspace.outputs import lock_output
from objectplay.workspace.ownership import is_ours

JOINED = BUILD / "crops.bin"


def convert_crops(record: dict[str, Any], profile: str) -> None:
    """Give extract today's outputs, so that it need not decode. `record` is its entry in dvc.lock."""
    recorded = {
        Path(file["path"]): file.get("md5") for file in record.get("deps", []) + record.get("outs", [])
    }
    files = (MANIFEST, BOXES, JOINED, CROPS_TABLE)
    if made_by_release(record, "extract") and all(p.exists() and md5(p) == recorded.get(p) for p in files):
        _split(profile)
    is_split = CROPS_TABLE.exists() and "file" in tables.load(CROPS_TABLE)[0].column_names
    if is_split and JOINED in recorded and dvc("commit", "--force", "--quiet", "extract").wait():
        raise UserError("`dvc commit extract` failed. Put that right, and upgrade again.")
    if is_ours(JOINED):
        JOINED.unlink()


def _split(profile: str) -> None:
    described = {video["name"]: video["probe"] for video in read_json(MANIFEST)["videos"]}
    wanted = crop_files.wanted_crops(tables.load(BOXES)[0])
    places, encoding = tables.load(CROPS_TABLE)
    ends = places["offset"].to_numpy() + places["size"].to_numpy()
    with lock_output(BUILD) as output, JOINED.open("rb") as joined:
        cache, files, row = crops_cache(profile, output), {}, 0
        for name, crops in wanted.items():
            row, first = row + len(crops.of_sample), row
            end = ends[first:row].max() + crop_files.SIZE_TYPE.itemsize * len(crops.frames)
            content = joined.read(end - joined.tell())
            file = cache / first_release.crop_file_name(crops, described[name], **encoding)
            if not file.exists():
                with atomic(file) as partial:
                    partial.write_bytes(content)
            files[name] = file
        crop_files.gather(wanted, files, encoding, output.staging)
        output.publish()
