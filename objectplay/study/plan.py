"""A study's file, and the distinct training runs that it asks for."""

import re
import shlex
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from objectplay.core.errors import UserError, suggest
from objectplay.core.files import digest
from objectplay.core.settings import NAME_PATTERN, ONE_OR_MANY, Name, Seed, Settings, parse_yaml, validated
from objectplay.params import FILE, PROFILE_KEYS, TEMPLATE, Params, apply, parse_overrides, read_tree, resolve
from objectplay.stages import PIPELINE, STAGES
from objectplay.workspace.ownership import refuse_to_replace

STUDIES = Path("studies")
Changes = dict[str, Any]


class Reference(Settings):
    """Someone else's figures, shown only for shards of their source."""

    source: str
    label: str
    top1: dict[str, float]


class Table(Settings):
    title: str = ""
    settings: dict[str, Changes | None] = Field(min_length=1)
    transfer: bool = False
    reference: Reference | None = None


class StudyFile(Settings):
    seeds: Annotated[list[Seed], Field(min_length=1), ONE_OR_MANY]
    base: Changes = Field(default_factory=dict)
    motions: dict[str, list[str]] = Field(default_factory=dict)
    tables: dict[Name, Table] = Field(min_length=1)


@dataclass(frozen=True)
class Row:
    """A line of one of the report's tables."""

    label: str
    series: str  # the name in the file, which a list of values turns into several rows
    gap: float | None  # where the series is a list of gaps
    runs: list[str]  # one for each seed


@dataclass
class StudyPlan:
    """The distinct runs of a study, and the rows that they fill."""

    name: str
    file: StudyFile
    params: Params  # what all runs share
    rows: dict[str, list[Row]]  # by table
    runs: dict[str, Params]  # by the names of their folders
    overrides: list[str]  # which make it another study than the one in the file
    declared: dict[str, dict[str, Any]]  # the stages that earlier commands wrote into its dvc.yaml

    def runs_of(self, tables: Sequence[str] | None, *, transfer: bool = False) -> list[str]:
        """The runs of some tables, or of all. With `transfer`, only those that are also transferred."""
        for table in set(tables or []) - set(self.rows):
            raise UserError(f"Study {self.name} has no table {table}. It has {', '.join(self.rows)}.")
        chosen = [t for t in tables or self.rows if self.file.tables[t].transfer or not transfer]
        return list(dict.fromkeys(run for table in chosen for row in self.rows[table] for run in row.runs))

    def listing(self, tables: Sequence[str] | None) -> Iterator[str]:
        runs = self.runs_of(tables)
        for run in runs:
            used_in = [table for table in self.rows if run in self.runs_of([table])]
            yield f"{run:{max(map(len, runs))}}  tables {', '.join(used_in)}"


def plan_study(name: str, overrides: Sequence[str]) -> StudyPlan:
    path = _find(name)
    file = validated(StudyFile, parse_yaml(path, path), path)
    tree, given = read_tree(), parse_overrides(overrides)
    of_shards = _shard_settings(resolve(tree, {}, FILE))
    if "train.seed" in file.base:
        raise UserError(f"{path}: base sets train.seed. List the seeds under seeds, or in a setting.")
    apply(tree, file.base, path)
    as_written = deepcopy(tree)
    apply(tree, given, "-S")
    params = resolve(tree, {}, f"{FILE} with {path.name}")
    if _shard_settings(params) != of_shards:
        raise UserError(f"A study uses the shards of {FILE}. Change the profile, crops or split there.")

    seeds = [params.train.seed] if {"train", "train.seed"} & set(given) else list(dict.fromkeys(file.seeds))
    pipeline = STUDIES / path.stem / PIPELINE
    refuse_to_replace([pipeline])
    declared = parse_yaml(pipeline, pipeline)["stages"] if pipeline.exists() else {}
    plan = StudyPlan(path.stem, file, params, {t: [] for t in file.tables}, {}, list(overrides), declared)
    for table, series, label, changes, gap in _settings(file):
        where = f"{path}: table {table}, {label}"
        if others := [
            key
            for key in changes
            if not re.fullmatch(r"(pairs|model|train|augment)\..*|epochs|image_size|recipe", key)
        ]:
            raise UserError(
                f"{where}: a setting may change pairs.*, model.*, train.*, augment.*, recipe, epochs and "
                f"image_size, not {others[0]}."
            )
        runs = []
        for seed in [changes["train.seed"]] if "train.seed" in changes else seeds:
            of_run = resolve(tree, changes | {"train.seed": seed, "devices": 1}, where).canonical()
            runs.append(_free_name(plan, tree, _run_name(of_run, as_written, where), of_run))
            plan.runs[runs[-1]] = of_run
        plan.rows[table].append(Row(label, series, gap, runs))
    return plan


def _find(name: str) -> Path:
    known = {path.stem: path for folder in (TEMPLATE / STUDIES, STUDIES) for path in folder.glob("*.yaml")}
    path = Path(name) if name.endswith(".yaml") else known.get(name)
    if path is None:
        raise UserError(
            f"There is no study {name}. Write it in {STUDIES / name}.yaml. {suggest(name, known)}"
        )
    if not re.fullmatch(NAME_PATTERN, path.stem):
        raise UserError(f"{path}: a study's name may hold only letters, digits, - and _. Rename it.")
    return path


def _free_name(plan: StudyPlan, tree: Changes, name: str, params: Params) -> str:
    """The name, with a digest after it if a run of other settings has it, so that no run replaces another."""
    settings = STAGES["pretrain"].settings(params)
    own, holder = f"{name}-{digest(settings)[:6]}", plan.declared.get(f"pretrain-{name}")
    taken = holder is not None and _settings_in(holder["cmd"], tree) != settings
    taken |= name in plan.runs and STAGES["pretrain"].settings(plan.runs[name]) != settings
    return own if taken or f"pretrain-{own}" in plan.declared else name


def _settings_in(command: str, tree: Changes) -> Changes | None:
    """What a declared pretrain stage trains with, or None if params.yaml no longer has its profile."""
    overrides = [value for option, value in pairwise(shlex.split(command)) if option == "-S"]
    try:
        return STAGES["pretrain"].settings(resolve(tree, parse_overrides(overrides), command))
    except UserError:
        return None


def _shard_settings(params: Params) -> object:
    return (
        params.profile,
        params.crops,
        params.split,
        params.data.model_dump(exclude=set(PROFILE_KEYS)),
    )


def _settings(file: StudyFile) -> Iterator[tuple[str, str, str, Changes, float | None]]:
    """Table, series, label, changes and gap of each row. A list of values gives a row for each."""
    for name, table in file.tables.items():
        for series, given in table.settings.items():
            changes = given or {}
            lists = {key: values for key, values in changes.items() if isinstance(values, list)}
            for values in product(*lists.values()):
                picked = dict(zip(lists, values, strict=True))
                gap = values[0] if list(lists) == ["pairs.gap"] and not isinstance(values[0], str) else None
                label = ", ".join([series, *(f"{key.rpartition('.')[2]} {v}" for key, v in picked.items())])
                yield name, series, label, changes | picked, gap


def _run_name(params: Params, base: Changes, where: str) -> str:
    """Such as transform-3fps-fixed0_67-seed0. It names whatever else differs from the study's base."""
    pairs, train = params.pairs, params.train
    words = [] if train.method == "simclr" else [train.method]  # the paper's goes without saying
    words += [*([] if train.supervised else [pairs.positive]), f"{pairs.fps}fps"]
    if pairs.gap != "any":
        words.append(f"{pairs.mode}{pairs.gap:g}")
    # A value that comes with the choice of recipe, method or weights is not named again.
    choices = {
        "recipe": params.data.recipe,
        "train.method": train.method,
        "model.weights": params.model.weights,
    }
    as_written, own = resolve(base, {}, where), _named_values(params)
    usual = _named_values(resolve(base, choices, where)) | {
        "recipe": as_written.data.recipe,
        "weights": as_written.model.weights,
    }
    words += [f"{key}_{own[key]}"[:60] for key in own if own[key] != usual[key] and key != "seed"]
    return re.sub(r"[^\w-]", "_", "-".join(words))[:150] + f"-seed{train.seed}"


def _named_values(params: Params) -> Changes:
    values = params.data.model_dump(include=set(PROFILE_KEYS)) | {"validation": params.validation}
    return values | params.model.model_dump() | params.train.model_dump() | params.augment.model_dump()
