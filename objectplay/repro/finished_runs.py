"""A finished run stays in its scratch folder, as links, until DVC is known to have recorded it.

DVC deletes a stage's outputs before it runs the stage. If it was killed before it could record them, or if
an upgrade has changed the stage's declaration, the stage finds them here and trains nothing.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path

from objectplay import revisions
from objectplay.core.files import digest, link_or_copy
from objectplay.stages import STAGES
from objectplay.training.data.index import rate_folders, read_index, shards_digest
from objectplay.training.run_record import RunRecord
from objectplay.training.settings import Pretraining
from objectplay.workspace.outputs import Output

FILES = STAGES["pretrain"].file_names


def keep(run: Path, files: Mapping[str, Path]) -> None:
    """Keep these files, by their names in a run, for the output folder `run`."""
    folder = _folder_of(run, RunRecord.read(files["run.json"]))
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in sorted(FILES, key="run.json".__eq__):  # which marks the folder as complete, so comes last
        link_or_copy(files[name], folder / name)


def restore(output: Output, settings: Pretraining, start: str, shards: Path) -> bool:
    """Stage the kept run of these settings, starting weights and shards, if there is one."""
    if not (of_rate := rate_folders(shards).get(settings.pairs.fps)):
        return False
    index = read_index(of_rate)
    folder = _folder(output, settings, start, shards_digest(index), index["classes"])
    if found := (folder / "run.json").exists():
        for name in FILES:
            link_or_copy(folder / name, output.staging / name)
    return found


def forget(run: Path) -> None:
    shutil.rmtree(_folder_of(run, RunRecord.read(run / "run.json")), ignore_errors=True)


def _folder_of(run: Path, record: RunRecord) -> Path:
    return _folder(Output(run), record.settings, record.start_digest, record.shards_digest, record.classes)


def _folder(output: Output, settings: Pretraining, start: str, shards: str, classes: list[str]) -> Path:
    identity = digest(settings.model_dump(), start, shards, classes)
    return output.cache("finished", revisions.version("pretrain")) / identity
