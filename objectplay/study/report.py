"""Handing a study's finished runs to the report."""

from pathlib import Path

from objectplay.stages import SHARDS
from objectplay.study import summary
from objectplay.study.dvc_stages import run_folder, stage_name
from objectplay.study.page import write_report
from objectplay.study.plan import StudyPlan
from objectplay.training.data.index import rate_folders, read_index


def report(plan: StudyPlan, current: set[str], failed: set[str], out: Path) -> None:
    """Only stages that are `current` count. Whatever else lies in the study's folder is ignored."""

    def outcomes(runs: list[str], dataset: str = "") -> summary.Outcomes:
        names = {run: stage_name("transfer" if dataset else "evaluate", run, dataset) for run in runs}
        below = Path("results/transfer", dataset) if dataset else Path("results")
        done = [run_folder(plan, run) / below for run in runs if names[run] in current]
        return summary.Outcomes(done, len(failed & set(names.values())), len(runs))

    index = read_index(next(iter(rate_folders(SHARDS).values())))
    tables = []
    for name, table in plan.file.tables.items():
        rows = plan.rows[name]
        if table.transfer:
            cells = {row.label: {d: outcomes(row.runs, d) for d in plan.params.datasets} for row in rows}
            tables.append(summary.transfer_table(name, table.title, cells))
            continue
        settings = [summary.Setting(row.label, row.series, row.gap, outcomes(row.runs)) for row in rows]
        tables.append(summary.accuracy_table(name, table.title, settings))
        if table.reference and table.reference.source == index["source"]:
            tables[-1].add_reference(table.reference.label, table.reference.top1)
    for made in tables if plan.overrides else ():
        made.mark_as_changed(" ".join(f"-S {override}" for override in plan.overrides))
    params = plan.params
    facts = {
        "Data": f"Profile {params.profile}, {len(index['classes'])} classes. {index['credit']}",
        "Training": f"Recipe: {params.data.recipe}, backbone: {params.model.backbone}, "
        f"weights: {params.model.weights}, image size: {params.data.image_size} px, "
        f"epochs: {params.data.epochs}, batch: {params.train.batch_size}, unless a setting says otherwise.",
        "Scoring": f"A linear probe on {params.evaluate.label_fraction:.0%} of the labels, "
        f"{params.evaluate.repeats} repeats, on the {'validation' if params.validation else 'test'} objects.",
    }
    write_report(plan.name, facts, tables, plan.file.motions, out)
