"""A study's file, and the distinct training runs that it asks for."""

import re
import shlex
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from math import prod
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from objectplay.core.errors import UserError, suggest
from objectplay.core.settings import NAME_PATTERN, ONE_OR_MANY, Name, Seed, Settings, parse_yaml, validated
from objectplay.params import (
    FILE,
    PROFILE_KEYS,
    TEMPLATE,
    Params,
    apply,
    parse_overrides,
    read_tree,
    refuse_other_profiles,
    resolve,
)
from objectplay.stages import PIPELINE
from objectplay.study import labels
from objectplay.study.labels import Changes
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.run_record import run_identity
from objectplay.training.used_settings import describe

STUDIES = Path("studies")
MAX_RESULTS = 5000  # the paper has 76
CHANGEABLE = r"(subset|pairs|model|train|augment|evaluate)\..*|epochs|image_size|recipe"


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
    runs: list[str]  # one for each seed
    evaluation: str  # its name among the plan's
    differences: str  # from the table's other rows, in what it runs with
    encoder: str  # the label without evaluate.*
    line: str  # the label without the first key that has a list of values, if any has
    key: str
    value: object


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
    evaluations: dict[str, Evaluate] = field(default_factory=dict)  # "" has the settings of `params`
    names: dict[str, str] = field(default_factory=dict)  # those that are taken, by their runs' identities

    @property
    def folder(self) -> Path:
        return STUDIES / self.name

    def run_folder(self, run: str) -> Path:
        return self.folder / "runs" / run

    def results_folder(self, run: str, evaluation: str = "") -> Path:
        return self.run_folder(run) / "-".join(filter(None, ["results", evaluation]))

    def evaluations_of(self, tables: Sequence[str] | None) -> list[tuple[str, str]]:
        """Each run with each of its evaluations."""
        rows = (row for table in tables or self.rows for row in self.rows[table])
        return list(dict.fromkeys((run, row.evaluation) for row in rows for run in row.runs))

    def runs_of(self, tables: Sequence[str] | None, *, transfer: bool = False) -> list[str]:
        """The runs of some tables, or of all. With `transfer`, only those that are also transferred."""
        for table in set(tables or []) - set(self.rows):
            raise UserError(f"Study {self.name} has no table {table}. It has {', '.join(self.rows)}.")
        chosen = [t for t in tables or self.rows if self.file.tables[t].transfer or not transfer]
        return list(dict.fromkeys(run for table in chosen for row in self.rows[table] for run in row.runs))

    def listing(self, tables: Sequence[str] | None) -> Iterator[str]:
        runs, of_table = self.runs_of(tables), {table: set(self.runs_of([table])) for table in self.rows}
        width = max(map(len, runs))
        for run in runs:
            yield f"{run:{width}}  tables {', '.join(table for table in of_table if run in of_table[table])}"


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
    refuse_other_profiles(given, params)
    if params.data.task == "objects":
        raise UserError(
            f"A study reports accuracies of classes, and the profile {params.profile} has the task objects. "
            "Compare its settings with `dvc exp run -S` and `dvc exp show`."
        )
    if _shard_settings(params) != of_shards:
        raise UserError(f"A study uses the shards of {FILE}. Change the profile, crops or split there.")

    seeds = [params.train.seed] if {"train", "train.seed"} & set(given) else list(dict.fromkeys(file.seeds))
    settings = (given or {} for table in file.tables.values() for given in table.settings.values())
    count = len(seeds) * sum(prod(len(v) for v in one.values() if isinstance(v, list)) for one in settings)
    if count > MAX_RESULTS:
        raise UserError(
            f"{path} has {count:,} rows times seeds, and the limit is {MAX_RESULTS:,}. Shorten its lists."
        )
    pipeline = STUDIES / path.stem / PIPELINE
    stages = (parse_yaml(pipeline, pipeline) or {}).get("stages", {}) if pipeline.exists() else {}
    declared = {
        n: stage for n, stage in stages.items() if str(stage.get("cmd")).startswith("objectplay stage ")
    }
    plan = StudyPlan(path.stem, file, params, {t: [] for t in file.tables}, {}, list(overrides), declared)
    for stage in (stage for stage in declared if stage.startswith("pretrain-")):
        plan.names[_declared_identity(declared[stage]["cmd"], tree)] = stage.removeprefix("pretrain-")
    for table in file.tables:
        plan.rows[table] = _plan_table(plan, table, tree, as_written, seeds, path)
    return plan


def _plan_table(
    plan: StudyPlan, table: str, tree: Changes, base: Changes, seeds: list[int], path: Path
) -> list[Row]:
    """The table's rows. Their runs and evaluations are added to the plan."""
    rows: dict[str, tuple[Row, Params]] = {}
    changed: set[str] = set()
    for series, given, picked in _settings(plan.file.tables[table], f"{path}: table {table}"):
        where = f"{path}: table {table}, {labels.row_label(series, picked)}"
        if others := [key for key in given if not re.fullmatch(CHANGEABLE, key)]:
            raise UserError(
                f"{where}: a setting may change subset.*, pairs.*, model.*, train.*, augment.*, evaluate.*, "
                f"recipe, epochs and image_size, not {others[0]}."
            )
        changes, runs = given | picked, []
        changed.update(changes)
        params = resolve(tree, changes | {"devices": 1}, where)
        # What this run would ignore is left out, so that it makes no run of its own.
        changes = {k: v for k, v in changes.items() if k.startswith("pairs.") or labels.is_used(k, params)}
        picked = {key: value for key, value in picked.items() if labels.is_used(key, params)}
        for seed in [changes["train.seed"]] if "train.seed" in changes else seeds:
            of_run = resolve(tree, changes | {"train.seed": seed, "devices": 1}, where).canonical()
            runs.append(_free_name(plan, labels.run_name(of_run, base, where), of_run))
            plan.runs[runs[-1]] = of_run.model_copy(update={"evaluate": plan.params.evaluate})
        evaluation = labels.evaluation_name(params.evaluate, plan.params.evaluate)
        plan.evaluations[evaluation] = params.evaluate
        key = next(iter(picked), "")
        encoder = labels.row_label(series, {k: v for k, v in picked.items() if not k.startswith("evaluate.")})
        line = labels.row_label(series, {k: v for k, v in picked.items() if k != key})
        label = labels.row_label(series, picked)
        rows.setdefault(
            label, (Row(label, runs, evaluation, "", encoder, line, key, picked.get(key)), params)
        )
    differences = labels.differences([params for _, params in rows.values()], changed)
    # Where the label says it all, it is not said again.
    return [
        replace(row, differences="" if row.label.endswith(text := describe(own)) else text)
        for (row, _), own in zip(rows.values(), differences, strict=True)
    ]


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


def _identity(params: Params) -> str:
    return run_identity(params.pretraining, weights="", shards=params.profile)


def _free_name(plan: StudyPlan, name: str, params: Params) -> str:
    """The name that these settings have already. Otherwise this one, with a digest if it is another run's."""
    identity = _identity(params)
    return plan.names.setdefault(identity, f"{name}-{identity[:6]}" if name in plan.names.values() else name)


def _declared_identity(command: str, tree: Changes) -> str:
    overrides = [value for option, value in pairwise(shlex.split(command)) if option == "-S"]
    try:
        return _identity(resolve(tree, {"subset": {}} | parse_overrides(overrides), command))
    except UserError:  # params.yaml no longer has its profile
        return command


def _shard_settings(params: Params) -> object:
    return (
        params.profile,
        params.crops,
        params.split,
        params.data.model_dump(exclude=set(PROFILE_KEYS)),
    )


def _settings(table: Table, where: str) -> Iterator[tuple[str, Changes, Changes]]:
    """Each row's series, the series' changes, and the row's value from each of its lists."""
    for series, given in table.settings.items():
        lists = {key: values for key, values in (given or {}).items() if isinstance(values, list)}
        for key in (key for key in lists if not lists[key]):
            raise UserError(f"{where}, {series}: {key} lists no value.")
        for values in product(*lists.values()):
            yield series, given or {}, dict(zip(lists, values, strict=True))
