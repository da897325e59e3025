"""Running one stage for DVC: stamp, lock, run, check, publish."""

import filecmp
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from objectplay import revisions, stages
from objectplay.core.atomic import atomic
from objectplay.core.console import say
from objectplay.core.errors import NoVideos, UserError
from objectplay.core.files import digest, fingerprint, md5, read_json, write_text
from objectplay.core.locations import signature
from objectplay.jobs import build, launch, train
from objectplay.params import Params, load
from objectplay.repro import preflight, stamps
from objectplay.repro.live import live_curves
from objectplay.stages import BUILD, COUNTS, DIGESTS, LOCK, MANIFEST, PAGE, SHARDS, TRACKS
from objectplay.training.data.index import read_index, shards_identity
from objectplay.workspace.outputs import Output, publishing

NO_TRACKS = '{"completed":[]}'


def run_stage(name: str, overrides: Sequence[str], run: Path, results: Path, item: str, stamp: str) -> None:
    """`item` is a rate or a data set's name. A study's stage has its settings and `stamp` in its command."""
    if name not in revisions.STAGES:
        raise UserError(f"There is no stage {name}. The stages are {', '.join(revisions.STAGES)}.")
    preflight.refuse_outdated_workspace()
    preflight.refuse_linked_outputs(run, results)
    launch.end_with_parent()
    params, dataset = load(overrides), item if name == "transfer" else ""
    if name == "scan":
        _scan(params)
        return
    if not launch.is_main_rank() and name == "pretrain":
        train.pretrain_as_other_rank(params, SHARDS)
        return
    if not stamp:  # scan has written it, unless it was skipped or something has changed since
        stamps.refresh(name, params, dataset)
    elif stamp != digest(stamps.stamp_of(name, params, dataset)):
        raise UserError("The code, the weights or a data set have changed. Run `objectplay study` again.")
    if name in ("pretrain", "evaluate"):
        stamps.refuse_other_shards(params, [params.pairs.fps] if name == "pretrain" else params.crops.rates)
    if name in ("evaluate", "report", "transfer") and not stamp:
        stamps.refuse_other_run(params, run)

    def inputs(params: Params) -> dict[str, object]:
        found = stages.settings_of(name, params, dataset, checked_too=True)
        for path in stages.paths_of(name, ["deps"], params, dataset, run, results):
            for file in sorted(path.glob("*/index.json")) if path.is_dir() else [path]:
                # Not the time of the last status change: DVC links and protects files that others are using.
                found[str(file)] = signature(file)[:3] if file.exists() else None
        return found

    before = inputs(params)
    folders = {"shard": SHARDS, "pretrain": run, "evaluate": results, "report": results}
    with publishing(results / name / item if dataset else folders.get(name, BUILD), name) as output:
        match name:
            case "track":
                _track(params, output)
            case "boxes":
                build.boxes(params, BUILD, COUNTS)
            case "extract":
                _extract(params, output)
            case "shard":
                _shard(params, int(item), output)
            case "pretrain":
                with live_curves(run / "dvclive") as log:
                    train.pretrain(params, SHARDS, output, log)
            case "evaluate":
                enrolment = train.evaluate(params, SHARDS, run, output, min(params.crops.rates))
                with publishing(stages.recogniser_of(results), "enrol") as kept:
                    train.write_recogniser(enrolment, kept)
            case "report":
                train.report(run, results, output)
                if (
                    not stamp
                    and (BUILD / TRACKS).exists()
                    and (doubts := read_json(BUILD / TRACKS).get("doubts"))
                ):
                    say(
                        f"{doubts}To review the boxes, open {BUILD / PAGE}."
                    )  # again, as this stage is the last
            case "transfer":
                train.transfer(params, params.datasets[dataset], run, output)
        # DVC records a stage's inputs after it has ended, so an edit meanwhile would mislabel the result.
        after = inputs(load(overrides))
        if changed := [key for key in before | after if before.get(key) != after.get(key)]:
            raise UserError(
                f"{', '.join(changed[:3])} changed while {name} ran, so its result is not recorded. Run "
                "`dvc repro` again. If you undo the edit first, the finished work is used."
            )


def _scan(params: Params) -> None:
    """Without the videos, the stages that need them keep their stamps, and so are not run."""
    preflight.refuse_unwatchable_params(params)
    build.reserve_shards(params, Output(SHARDS, "shard"))
    preflight.refuse_unusable_model(params)
    for stage in ("pretrain", "evaluate", "report"):
        stamps.refresh(stage, params)
    for dataset in params.datasets:
        stamps.refresh("transfer", params, dataset)
    try:
        build.scan(params, build.pool_of(params)).save(BUILD / MANIFEST)
    except NoVideos as missing:
        if not LOCK.exists():
            raise
        if not all(Path(path).exists() for path in stages.declared("extract", "deps", "outs")):
            raise NoVideos(
                f"{missing}\nTo train without the videos, run `dvc pull` and then `dvc repro`. With only the "
                "shards pulled, run `dvc repro --downstream pretrain`. The shards are untouched."
            ) from None
        go_on_without_videos(params)
    else:
        for stage in stages.BUILDING:
            stamps.refresh(stage, params)
        stamps.write("source", stamps.source_of(params) | {"manifest": fingerprint(BUILD / MANIFEST)})


def go_on_without_videos(params: Params) -> None:
    say(f"The videos are not in {params.data.videos}.")
    stamps.refuse_other_shards(params, params.crops.rates)
    say("Going on with the shards that were built from them.")


def _track(params: Params, output: Output) -> None:
    """The page is no output of DVC's, as `dvc push` would then share its whole frames."""
    if read_json(BUILD / MANIFEST).get("tracker"):
        doubts = build.track(params, BUILD, output.staging / PAGE, output, build.pool_of(params))
        say(f"{doubts}To review the boxes, open {BUILD / PAGE}.")
    else:
        write_text(BUILD / TRACKS, NO_TRACKS)
    output.supersede()


def _extract(params: Params, output: Output) -> None:
    preflight.refuse_unusable_gap(params)
    cache = build.crop_cache(params, output)
    build.extract(params, BUILD, cache, build.pool_of(params))
    if SHARDS.exists():  # after an earlier build. A new file has two names so far.
        names = (*cache.folder.iterdir(), *BUILD.glob("crops/*"))
        _link_to_dvc_cache(path for path in names if path.stat().st_nlink == 2)


def _shard(params: Params, rate: int, output: Output) -> None:
    build.shard(params, BUILD, output, [rate])
    write_digests(output.staging / f"{rate}fps")
    if (SHARDS / f"{rate}fps").exists():
        _link_to_dvc_cache(output.staging.glob("*/*.tar"))


def write_digests(folder: Path) -> None:
    """All that training depends on: not the data card, and no other rate."""
    index = read_index(folder)
    for typed in (index["rate"], float(index["rate"])):  # DVC spells the path as pairs.fps was typed
        write_text(DIGESTS / str(typed), f"{shards_identity(index)}\n")


def _link_to_dvc_cache(paths: Iterable[Path]) -> None:
    """DVC hard-links a new file into its cache, but leaves a copy where it has the content already."""
    from dvc.repo import Repo

    with Repo() as repo:
        cache = repo.cache.local
    for path in list(paths) if cache.cache_types[0] == "hardlink" else ():
        with suppress(OSError):  # DVC may lack it, or keep it on another disk
            cached = cache.oid_to_path(md5(path))
            if filecmp.cmp(cached, path, shallow=False):
                with atomic(path) as partial:
                    partial.hardlink_to(cached)
            else:  # it is damaged, and DVC would put it in our file's place
                Path(cached).unlink()
