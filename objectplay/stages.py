"""The stages as dvc.yaml runs them: at fixed paths, and on guard against inputs that change meanwhile.

DVC records a stage's inputs after its command ends. If one were edited during the run, the old result
would be cached under the new value. So each stage compares its inputs before it moves its result in.
"""

from collections.abc import Sequence
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from common.errors import NoVideos, UserError
from common.files import signature, write_text
from common.parallel import cores
from common.settings import parse_yaml
from objectplay import jobs, stamps
from objectplay import params as parameters
from objectplay.outputs import claim
from objectplay.params import Params

PIPELINE = Path("dvc.yaml")
BUILD, SHARDS, COUNTS = Path("data/build"), Path("data/shards"), Path("data/counts.json")
RUN, RESULTS, STAMPS = Path("runs/pretrain"), Path("results"), Path("stamps")


@cache
def definition(name: str) -> dict[str, Any]:
    """A stage as the packaged dvc.yaml declares it."""
    stage = parse_yaml(parameters.TEMPLATE / "stages.yaml", PIPELINE)["stages"][name]
    return stage.get("do", stage)


def run_stage(name: str, overrides: Sequence[str], run: Path, results: Path, dataset: str) -> None:
    if name not in stamps.MODULES:
        raise UserError(f"There is no stage {name}. The stages are {', '.join(stamps.MODULES)}.")
    params = parameters.load(overrides)
    if name == "scan":
        _scan(params)
        return
    # scan has written these, unless the stage is run by itself or something has changed since.
    _write_stamp(name, stamps.code(name))
    if name == "transfer":
        _stamp_dataset(params, dataset)
    declared = definition(name)
    before = _inputs(declared, params, run, dataset)

    def check() -> None:
        after = _inputs(declared, parameters.load(overrides), run, dataset)
        if changed := [key for key in before | after if before.get(key) != after.get(key)]:
            raise UserError(
                f"{', '.join(changed[:3])} changed while {name} ran, so its result is not recorded. Run "
                "`dvc repro` again. If you undo the edit first, the finished work is used."
            )

    if name == "pretrain":
        jobs.pretrain(params, SHARDS, run, check)
    elif name == "evaluate":
        jobs.evaluate(params, SHARDS, run, results, check)
    elif name == "transfer":
        jobs.transfer(params, params.datasets[dataset], run, results / "transfer" / dataset, check)
    else:
        _pipeline_stage(name, params, check)


def write_stamps(params: Params) -> None:
    """Bring stamps/ up to date with the installed code and the transfer data sets."""
    for stage in stamps.MODULES.keys() - {"scan"}:
        _write_stamp(stage, stamps.code(stage))
    for name in params.datasets:
        _stamp_dataset(params, name)
    for path in STAMPS.glob("dataset-*"):
        if path.name.removeprefix("dataset-") not in params.datasets:
            path.unlink()


def _stamp_dataset(params: Params, name: str) -> None:
    from training.datasets import stamp

    if name not in params.datasets:
        raise UserError(f"params.yaml: transfer.datasets no longer lists {name}. Run the command again.")
    _write_stamp(f"dataset-{name}", stamp(params.datasets[name]))


def _write_stamp(name: str, value: str) -> None:
    path = STAMPS / name
    if not path.exists() or path.read_text().strip() != value:
        write_text(path, f"{value}\n")


def _scan(params: Params) -> None:
    if params.pairs.fps not in params.crops.rates:
        raise UserError(f"params.yaml: pairs.fps is {params.pairs.fps}, which crops.rates must list.")
    write_stamps(params)
    with claim(BUILD) as output:
        try:
            jobs.scan(params, output.staging, output, cores())
        except NoVideos as error:
            if not Path("dvc.lock").exists():
                raise
            raise NoVideos(
                f"{error}\nThe shards are untouched. To train without the videos, run `dvc pull shard` "
                "if you lack the shards, then `dvc repro --downstream pretrain`."
            ) from None
        output.publish()


def _pipeline_stage(name: str, params: Params, check: jobs.Check) -> None:
    with claim(SHARDS if name == "shard" else BUILD) as output:
        if name == "boxes":
            jobs.boxes(params, BUILD, output.staging)
        elif name == "extract":
            _refuse_unusable_gap(params)
            jobs.extract(params, BUILD, output.staging, output, cores())
        else:
            jobs.shard(BUILD, output)
        check()
        output.publish()
    if name == "boxes":
        (BUILD / COUNTS.name).replace(COUNTS)


def _refuse_unusable_gap(params: Params) -> None:
    """Now, rather than after hours of decoding."""
    import numpy as np

    from pipeline import tables
    from training.pairing import find_partners

    pairs = params.pretraining.plainest().pairs
    if pairs.gap == "any":
        return
    table, _ = tables.load(BUILD / "boxes.parquet")
    rows = table.filter((table["rate"].to_numpy() == pairs.fps) & (table["split"].to_numpy() == "train"))
    if len(rows):
        videos = np.unique(rows["video"].to_numpy(), return_inverse=True)[1]
        find_partners(videos, rows["step"].to_numpy(), pairs)


def _inputs(declared: dict[str, Any], params: Params, run: Path, dataset: str) -> dict[str, object]:
    """The present value of each parameter of a stage, and a signature of each file that it depends on."""
    found: dict[str, object] = {}
    tree = params.model_dump(by_alias=True)
    for key in declared.get("params", []):
        parts = key.replace("${profile}", params.profile).split(".")
        found[".".join(parts)] = reduce(getitem, parts, tree)
    for dependency in declared["deps"]:
        path = Path(dependency.replace(str(RUN), str(run)).replace("${key}", dataset))
        for file in sorted(path.glob("*/index.json")) if path.is_dir() else [path]:
            # Not the time of the last status change: DVC links and protects files that others are using.
            found[str(file)] = signature(file)[:3] if file.exists() else None
    return found
