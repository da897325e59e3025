"""Handing a study's finished runs to the report."""

from pathlib import Path

from objectplay.report import summary
from objectplay.report.outcomes import Finished, Outcomes, Setting
from objectplay.report.page import write_report
from objectplay.stages import SHARDS
from objectplay.study.dvc_stages import stage_name
from objectplay.study.labels import used
from objectplay.study.plan import Row, StudyPlan
from objectplay.training.data.index import read_index
from objectplay.training.used_settings import SUMMARISED, describe


def report(plan: StudyPlan, current: set[str], failed: set[str], out: Path) -> None:
    """Only stages that are `current` count. Whatever else lies in the study's folder is ignored."""

    def outcomes(row: Row, dataset: str = "") -> Outcomes:
        kind, variant = ("transfer", dataset) if dataset else ("evaluate", row.evaluation)
        names = {run: stage_name(kind, run, variant) for run in row.runs}
        below = f"transfer/{dataset}" if dataset else "."
        results = {run: plan.results_folder(run, "" if dataset else variant) / below for run in names}
        done = [Finished(plan.run_folder(run), results[run]) for run in names if names[run] in current]
        return Outcomes(done, len(failed & set(names.values())), len(names))

    index = read_index(SHARDS / f"{plan.params.crops.rates[0]}fps")
    tables = []
    for name, table in plan.file.tables.items():
        rows = plan.rows[name]
        if table.transfer:
            cells = {row.label: {d: outcomes(row, d) for d in plan.params.datasets} for row in rows}
            tables.append(summary.transfer_table(name, table.title, cells))
            continue
        settings = [
            Setting(r.label, outcomes(r), r.differences, r.encoder, r.line, r.key, r.value) for r in rows
        ]
        tables.append(summary.accuracy_table(name, table.title, settings))
        if table.reference and table.reference.source == index["source"]:
            tables[-1].add_reference(table.reference.label, table.reference.top1)
    for made in tables if plan.overrides else ():
        made.mark_as_changed(" ".join(f"-S {override}" for override in plan.overrides))
    params = plan.params
    # Only what every run has in common. The tables say the rest.
    every = [used(run) for run in plan.runs.values()]
    shared = {
        key: value
        for key, value in every[0].items()
        if key.startswith(SUMMARISED) and value != "all" and all(own.get(key) == value for own in every)
    }
    evaluations = [dict(evaluation) for evaluation in plan.evaluations.values()]
    scoring = {f"evaluate.{k}": v for k, v in evaluations[0].items() if all(e[k] == v for e in evaluations)}
    facts = {
        "Data": f"Profile {params.profile}, {sum(map(bool, index['classes']))} classes. {index['credit']}",
        "In every run": f"{describe(shared)}.",
        "Scoring": f"On the {'validation' if params.validation else 'test'} objects"
        + (f", with {describe(scoring)}." if scoring else "."),
    }
    write_report(f"Study {plan.name}", facts, tables, plan.file.motions, out)
