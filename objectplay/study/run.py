"""Running a study: its unfinished stages through DVC, a run on each GPU, then the report."""

import json
import os
import subprocess
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import psutil

from objectplay.core.console import say
from objectplay.core.errors import UserError, refuse_if_any
from objectplay.core.parallel import cores
from objectplay.jobs import launch
from objectplay.jobs.build import is_demo
from objectplay.repro import preflight
from objectplay.repro.run import go_on_without_videos
from objectplay.stages import PIPELINE, SHARDS
from objectplay.study import dvc_stages
from objectplay.study.dvc_stages import stage_name
from objectplay.study.plan import StudyPlan
from objectplay.workspace.init import dvc
from objectplay.workspace.outputs import publishing


def run_study(plan: StudyPlan, tables: Sequence[str] | None, jobs: int | None) -> None:
    launch.need_training_extra()
    from objectplay.study.report import report

    if not (Path(".dvc").is_dir() and PIPELINE.exists()):
        raise UserError("Run a study at the root of a workspace. `objectplay init DIR` makes one.")
    preflight.refuse_outdated_workspace()
    wanted = dvc_stages.wanted_stages(plan, tables)
    for rate in {plan.runs[run].pairs.fps for run in wanted} - set(plan.params.crops.rates):
        raise UserError(f"Study {plan.name} trains at {rate} fps. Add that to crops.rates in params.yaml.")
    for run in wanted:
        preflight.refuse_unusable_model(plan.runs[run])
    pipeline = plan.folder / PIPELINE
    preflight.refuse_linked_outputs(pipeline.parent / "runs")

    with publishing(plan.folder, "report") as output:
        output.supersede()
        output.reserve(["report.html", "tables.md", *(f"table-{table}.csv" for table in plan.rows)])
        try:
            _prepare_shards(plan)
            stages = dvc_stages.stages_of(plan)
            planned = {name: stage for of_run in stages.values() for name, stage in of_run.items()}
            declared = dvc_stages.write(plan, planned, set().union(*wanted.values()))
            outdated = _outdated(pipeline, stages)
            todo = {run: names for run in wanted if (names := [n for n in wanted[run] if n in outdated])}
            say(f"{len(wanted) - len(todo)} of {len(wanted)} runs are finished.")
            kinds = Counter(name.partition("-")[0] for names in todo.values() for name in names)
            if todo:
                say(
                    f"To run: {kinds['pretrain']} trainings, {kinds['evaluate']} evaluations"
                    + (f", {kinds['transfer']} transfers." if kinds["transfer"] else ".")
                )
                _run_all(plan, pipeline, todo, jobs)
                outdated = _outdated(pipeline, stages)
        finally:
            _stop_children()
        failed = {name: run for run in todo for name in todo[run] if name in outdated}
        report(plan, declared - outdated, set(failed), output.staging)
    say(f"Wrote {pipeline.parent / 'report.html'}")
    problems = [f"{run} failed. See {_log(plan, run)}" for run in dict.fromkeys(failed.values())]
    refuse_if_any(problems, "Run the study again to retry.")


def _prepare_shards(plan: StudyPlan) -> None:
    videos = plan.params.data.videos
    if SHARDS.exists() and not (videos.exists() and any(videos.iterdir())) and not is_demo(plan.params):
        go_on_without_videos(plan.params)
    elif dvc("repro", "shard").wait():
        raise UserError("The shards could not be built.")


def _outdated(pipeline: Path, stages: dict[str, dvc_stages.Stages]) -> set[str]:
    """The stages that DVC would run, with all that follow an outdated pretrain."""
    status = dvc("--wait-for-lock", "status", "--json", str(pipeline), stdout=subprocess.PIPE)
    answer, _ = status.communicate()
    if status.returncode:
        raise UserError(f"`dvc status {pipeline}` failed.")
    names = {address.rpartition(":")[2] for address in json.loads(answer)}
    return names.union(*(stages[run] for run in stages if stage_name("pretrain", run) in names))


def slots(gpus: Sequence[str], jobs: int | None) -> list[dict[str, str]]:
    """The environment of each run that goes at once: its GPU, and its share of that and of the cores."""
    count = jobs or max(1, len(gpus))
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(max(1, cores() // count)))}
    if not gpus:
        return [threads] * count
    placed = [gpus[number % len(gpus)] for number in range(count)]
    return [
        threads | {"CUDA_VISIBLE_DEVICES": gpu, "OBJECTPLAY_JOBS_PER_GPU": str(placed.count(gpu))}
        for gpu in placed
    ]


def _gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]


def _log(plan: StudyPlan, run: str) -> Path:
    return plan.run_folder(run) / "log.txt"


def _run_all(plan: StudyPlan, pipeline: Path, todo: dict[str, list[str]], jobs: int | None) -> None:
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for slot in slots(_gpus(), jobs):
        free.put(slot)
    stopping = threading.Event()

    def repro(names: list[str], run: str, slot: dict[str, str]) -> bool:
        command = ["--wait-for-lock", "repro", "--single-item", *(f"{pipeline}:{name}" for name in names)]
        with _log(plan, run).open("a") as log:
            return (
                not stopping.is_set() and not dvc(*command, environment=slot, stdout=log, stderr=log).wait()
            )

    def work(run: str) -> None:
        slot = free.get()
        try:
            plan.run_folder(run).mkdir(parents=True, exist_ok=True)
            _log(plan, run).write_text("")
            transfers = [name for name in todo[run] if name.startswith("transfer")]
            first = [name for name in todo[run] if name not in transfers]
            trained = not first or repro(first, run, slot)
            # One data set that fails does not keep the others from running.
            outcomes = [trained, *(repro([name], run, slot) for name in transfers if trained)]
            if not stopping.is_set():
                outcome = "done" if all(outcomes) else "FAILED"
                say(f"[{list(todo).index(run) + 1}/{len(todo)}] {run}: {outcome}")
        finally:
            free.put(slot)

    say(f"Running {free.qsize()} at a time. Each logs to {_log(plan, '*')}")
    pool = ThreadPoolExecutor(free.qsize())
    try:
        list(pool.map(work, todo))
    finally:
        stopping.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _stop_children() -> None:
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.terminate()
    psutil.wait_procs(children, timeout=10)
