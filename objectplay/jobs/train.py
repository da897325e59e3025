"""The jobs from shards to an accuracy. Each imports its stage, and so torch, only when it runs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from objectplay import revisions
from objectplay.core.atomic import link_or_copy
from objectplay.core.cache import Cache, user_cache
from objectplay.core.console import say
from objectplay.core.errors import out_of_memory
from objectplay.core.files import write_text
from objectplay.core.locations import Location
from objectplay.jobs import launch
from objectplay.params import Params
from objectplay.stages import file_names
from objectplay.training.run_record import RunRecord, run_identity
from objectplay.workspace.outputs import Output

if TYPE_CHECKING:
    from objectplay.training.backbones.backbone import Backbone
    from objectplay.training.data.shards import Shards
    from objectplay.training.evaluation.enrol import Enrolment

REPORT_FOLDER = "report"


def load_backbone(params: Params) -> "Backbone":
    """This downloads its pretrained weights, or refuses them."""
    from objectplay.training.backbones.backbone import load_backbone

    return load_backbone(params.model, params.data.image_size, params.weights_folder)


def run_cache(output: Output) -> Cache:
    """Checkpoints and finished runs, by the run's identity and the file's name."""
    return output.cache("runs", revisions.version("pretrain"))


@out_of_memory("Lower train.batch_size, or the profile's image_size.")
def pretrain(
    params: Params, path: Location, output: Output, on_history: Callable[[Path], None] = lambda _: None
) -> None:
    """Under DVC, which deletes a run before it reruns the stage, a finished run stays in the cache."""
    from objectplay.training.data.shards import Shards

    launch.import_torch()
    names, settings = file_names("pretrain"), params.pretraining
    output.reserve(names)
    backbone, shards, cache = load_backbone(params), Shards(path, settings.pairs.fps), run_cache(output)
    identity = run_identity(settings, backbone.digest, shards.identity)
    finished = {name: file for name in names if (file := cache.get([identity, name]))}
    if len(finished) == len(names) and "RANK" not in os.environ:
        say("These settings have been trained on these shards before. Using that run.")
        for name, file in finished.items():
            link_or_copy(file, output.staging / name)
    else:
        from objectplay.training.engine.pretrain import Saving, pretrain

        if params.devices > 1 and "RANK" not in os.environ:
            launch.restart_under_torchrun(shards, settings, params.devices)
        # A finished run keeps its own history until the new one replaces all of it.
        is_first = not (output.folder / "run.json").exists()
        say(f"History: {(output.folder if is_first else output.staging) / 'history.csv'}")

        def show_history() -> None:
            on_history(output.staging / "history.csv")
            if is_first:
                output.publish()

        pretrain(shards, backbone, settings, Saving(output.staging, cache, show_history))
        if "DVC_STAGE" in os.environ:
            finished = {name: cache.add([identity, name], output.staging / name) for name in names}
    on_history(output.staging / "history.csv")
    # What is linked to nothing else is a checkpoint, or a run that `dvc gc` has removed.
    output.spent = [file for file in cache.unlinked() if file not in finished.values()]


@out_of_memory("Lower train.batch_size, or the profile's image_size.")
def pretrain_as_other_rank(params: Params, path: Location) -> None:
    """It locks and writes nothing."""
    launch.import_torch()
    from objectplay.training.data.shards import Shards
    from objectplay.training.engine.pretrain import pretrain

    pretrain(Shards(path, params.pairs.fps), load_backbone(params), params.pretraining, None)


@out_of_memory("Lower evaluate.label_fraction, or free the device of other work.")
def evaluate(
    params: Params, shards: Location, run: Path, output: Output, test_rate: int = 0
) -> "Enrolment | None":
    """Under the task `objects`, it returns all that `write_recogniser` needs."""
    launch.import_torch()
    from objectplay.training.data.index import task_at

    output.reserve(file_names("evaluate"))
    for below in (".", REPORT_FOLDER):
        output.supersede(below, "report")
    if task_at(shards) == "objects":
        from objectplay.training.evaluation.held_out import evaluate_objects

        return evaluate_objects(_at_rate_of(run, shards), run, params.evaluate, output.staging)
    from objectplay.training.evaluation.evaluate import evaluate

    cache = Cache(user_cache("untrained"), revisions.version("evaluate"))
    evaluate(shards, run, params.evaluate, output.staging, cache, validate=params.validation, rate=test_rate)
    return None


def _at_rate_of(run: Path, path: Location) -> "Shards":
    """At the rate that the run was trained on, if they have it."""
    from objectplay.training.data.index import own_rate
    from objectplay.training.data.shards import Shards

    return Shards(path, own_rate(path, RunRecord.read(run / "run.json").settings.pairs.fps))


@out_of_memory("Free the device of other work.")
def enrol(params: Params, shards: Location, run: Path, output: Output) -> None:
    launch.import_torch()
    from objectplay.recognition.recogniser import FILES
    from objectplay.training.evaluation.enrol import Enrolment

    output.reserve(FILES)
    write_recogniser(Enrolment(_at_rate_of(run, shards), run, params.evaluate.seed), output)


def write_recogniser(enrolment: "Enrolment | None", output: Output) -> None:
    """Without an enrolment it writes a note, as DVC expects the folder under either task."""
    output.supersede()
    if enrolment:
        enrolment.write(output.staging)
    else:
        write_text(output.staging / "README.md", "A profile with `task: objects` gets a recogniser here.\n")


def report(run: Path, results: Path, output: Output) -> None:
    from objectplay.report.single import report_run

    output.supersede(REPORT_FOLDER)
    report_run(run, results, output.staging, REPORT_FOLDER)


@out_of_memory("Free the device of other work.")
def embed(params: Params, source: Location, run: Path, out: Path) -> None:
    launch.import_torch()
    from objectplay.training.evaluation.embed import embed

    embed(source, run, out, fps=params.pairs.fps)


@out_of_memory("Free the device of other work, or list a smaller data set in transfer.datasets.")
def transfer(params: Params, dataset: Path, run: Path, output: Output) -> None:
    launch.import_torch()
    from objectplay.training.evaluation.transfer import transfer

    output.reserve(file_names("transfer"))
    transfer(dataset, run, params.transfer, output.staging)
