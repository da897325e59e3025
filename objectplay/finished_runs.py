"""A finished run stays in its scratch folder, as links, until DVC is known to have recorded it.

DVC deletes a stage's outputs before it runs the stage. If it was killed before it could record them, or if
an upgrade has changed the stage's declaration, the stage finds them here and trains nothing.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path

from common.files import digest, link_or_copy, read_json
from objectplay import revisions
from objectplay.outputs import Output
from training.settings import Pretraining
from training.shard_index import rate_folders, read_index, shards_digest

FILES = ("encoder.pt", "head.safetensors", "history.csv", "pairs.png", "run.json")


def keep(run: Path, files: Mapping[str, Path]) -> None:
    """Keep these files, by their names in a run, for the output folder `run`."""
    folder = _folder_of(run, files["run.json"])
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in FILES:  # run.json last
        link_or_copy(files[name], folder / name)


def restore(output: Output, settings: Pretraining, shards: Path) -> bool:
    """Stage the kept run of these settings and shards, if there is one."""
    if not (of_rate := rate_folders(shards).get(settings.pairs.fps)):
        return False
    index = read_index(of_rate)
    folder = _folder(output, settings.model_dump(by_alias=True), shards_digest(index), index["classes"])
    if found := (folder / "run.json").exists():
        for name in FILES:
            link_or_copy(folder / name, output.staging / name)
    return found


def forget(run: Path) -> None:
    shutil.rmtree(_folder_of(run, run / "run.json"), ignore_errors=True)


def _folder_of(run: Path, run_json: Path) -> Path:
    about = read_json(run_json)
    return _folder(Output(run), about["settings"], about["shards_digest"], about["classes"])


def _folder(output: Output, *identity: object) -> Path:
    return output.kept("finished", revisions.version("pretrain")) / digest(*identity)
