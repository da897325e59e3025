"""Moving an earlier release's finished runs and crops into today's caches."""

import hashlib
import shutil
from pathlib import Path
from typing import Any

from objectplay.core.cache import Cache
from objectplay.core.settings import parse_yaml
from objectplay.jobs.build import crop_cache
from objectplay.jobs.train import run_cache
from objectplay.params import Params
from objectplay.stages import BUILD, LOCK, STAMPS, file_names
from objectplay.training.run_record import RunRecord
from objectplay.workspace.outputs import publishing

# What the releases' unedited code wrote into stamps/pretrain: 0.1.0, and 0.2.0 installed and in a checkout.
PRETRAIN_STAMPS = (
    "14bb45222cc20f608ed28bb73a92bbb2",
    '{"version": "1"}',
    '{"version": "1-f0767e8eaa9290d1"}',
)
EXTRACT_VERSIONS = ("2", "2-39872bdd91968a1e")  # of 0.2.0


def adopt_runs(repo: Any) -> int:
    """Those in DVC's run cache, and in the lock files of the workspace and its studies. Returns how many."""
    records = [parse_yaml(path, path) for path in Path(repo.stage_cache.cache_dir).glob("*/*/*")]
    for path in [LOCK, *Path().glob(f"studies/*/{LOCK}")]:
        records += parse_yaml(path, path)["stages"].values()
    released, adopted = {hashlib.md5(f"{stamp}\n".encode()).hexdigest() for stamp in PRETRAIN_STAMPS}, set()
    for record in records:
        if any(
            dep["path"] == str(STAMPS / "pretrain") and dep["md5"] in released
            for dep in record.get("deps", [])
        ):
            outs = {
                Path(out["path"]): Path(repo.cache.local.oid_to_path(out["md5"])) for out in record["outs"]
            }
            run = next(path.parent for path in outs if path.name == "run.json")
            if all(outs[run / name].exists() for name in file_names("pretrain")):
                adopted.add(identity := RunRecord.read(outs[run / "run.json"]).identity)
                with publishing(run, "pretrain") as output:
                    for name in file_names("pretrain"):
                        run_cache(output).add([identity, name], outs[run / name])
    return len(adopted)


def adopt_crops(params: Params) -> None:
    """0.2.0 named each file after its key. A clone has only the crops that DVC has checked out."""
    stamp = STAMPS / "extract"
    is_released = stamp.exists() and any(f'"version": "{v}"' in stamp.read_text() for v in EXTRACT_VERSIONS)
    with publishing(BUILD, "extract") as output:
        old = output.scratch / "kept"
        for profile in params.profiles:
            own = params.model_copy(update={"profile": profile})
            in_use = [BUILD / "crops"] * (is_released and profile == params.profile)
            _adopt(
                crop_cache(own, output), [*(old / f"crops-{profile}" / v for v in EXTRACT_VERSIONS), *in_use]
            )
        shutil.rmtree(old, ignore_errors=True)


def _adopt(cache: Cache, folders: list[Path]) -> None:
    for path in (path for folder in folders for path in folder.glob("[!.]*")):
        cache.add(path.stem, path)
