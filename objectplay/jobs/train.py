"""The jobs from shards to an accuracy. Each imports its stage, and so torch, only when it runs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from objectplay import revisions
from objectplay.core.console import say
from objectplay.core.errors import UserError, out_of_memory
from objectplay.core.files import atomic, user_cache
from objectplay.core.locations import Location
from objectplay.jobs import launch
from objectplay.params import Params
from objectplay.stages import REPORT, STAGES
from objectplay.workspace import first_release
from objectplay.workspace.outputs import lock_output

if TYPE_CHECKING:
    from objectplay.training.backbones.start import Start

Check = Callable[[], None]  # runs just before a result is moved into place, and may refuse it


def open_start(params: Params) -> "Start":
    """The encoder to start from. This downloads its weights, or refuses them."""
    from objectplay.training.backbones.start import open_start

    return open_start(params.model, params.data.image_size, params.weights_folder)


@out_of_memory("Lower train.batch_size, or the profile's image_size.")
def pretrain(
    params: Params,
    shards: Location,
    out: Path,
    check: Check = lambda: None,
    on_history: Callable[[Path], None] = lambda path: None,
) -> None:
    launch.import_torch()
    settings, version = params.pretraining, revisions.version("pretrain")
    if "TORCHELASTIC_RUN_ID" in os.environ:
        launch.end_with_parent()
    start = open_start(params)
    if params.devices > 1 and "RANK" not in os.environ:
        launch.restart_under_torchrun(shards, settings, params.devices)
    from objectplay.training.data.shards import Shards
    from objectplay.training.engine.pretrain import pretrain

    if os.environ.get("RANK", "0") != "0":  # it writes nothing
        pretrain(Shards(shards, settings.pairs.fps), start, settings, out, cache=out, live_history=out)
        return
    with lock_output(out) as output:
        output.reserve(STAGES["pretrain"].file_names)
        opened = Shards(shards, settings.pairs.fps)
        first_release.adopt_cache(output, "checkpoint", "pretrain")
        cache = output.cache("checkpoint", version)
        # A finished run keeps its own history until the new one replaces all of it.
        live = (cache if (out / "run.json").exists() else out) / "history.csv"
        pretrain(
            opened, start, settings, output.staging, cache=cache, live_history=live, on_history=on_history
        )
        check()
        output.publish()
        output.clear_cache("checkpoint")


@out_of_memory("Lower evaluate.label_fraction, or free the device of other work.")
def evaluate(params: Params, shards: Location, run: Path, out: Path, check: Check = lambda: None) -> None:
    launch.import_torch()
    from objectplay.training.evaluation.evaluate import evaluate

    with lock_output(out) as output:
        output.reserve(STAGES["evaluate"].file_names)
        cache = user_cache() / "untrained" / revisions.version("evaluate")
        evaluate(shards, run, params.evaluate, output.staging, validate=params.validation, cache=cache)
        check()
        output.publish()


def report(run: Path, results: Path, check: Check = lambda: None) -> None:
    from objectplay.report.single import report_run

    with lock_output(results) as output:
        report_run(run, results, output.staging, REPORT.name)
        check()
        output.publish(output.report_files(REPORT.name))


@out_of_memory("Free the device of other work.")
def embed(params: Params, source: Location, run: Path, out: Path) -> None:
    launch.import_torch()
    from objectplay.training.evaluation.embed import embed, is_embedding

    if out.exists() and not (out.is_file() and is_embedding(out)):
        raise UserError(f"{out} is in the way: `embed` did not write it. Give --out another file's name.")
    with atomic(out) as partial:
        embed(source, run, partial, fps=params.pairs.fps)
    say(f"Wrote {out}")


@out_of_memory("Free the device of other work, or list a smaller data set in transfer.datasets.")
def transfer(
    params: Params,
    dataset: Path,
    run: Path,
    out: Path,
    check: Check = lambda: None,
    cache: Path | None = None,
) -> None:
    launch.import_torch()
    from objectplay.training.evaluation.transfer import transfer

    with lock_output(out) as output:
        output.reserve(STAGES["transfer"].file_names)
        transfer(dataset, run, params.transfer, output.staging, cache=cache)
        check()
        output.publish()
