"""The report of one run, from its own files alone."""

from pathlib import Path

from objectplay.core.errors import UserError
from objectplay.core.files import fingerprint, read_json
from objectplay.report.objects import report_objects
from objectplay.report.outcomes import Finished, Outcomes, Setting
from objectplay.report.page import write_report
from objectplay.report.summary import accuracy_table
from objectplay.training.run_record import RunRecord
from objectplay.training.used_settings import SUMMARISED, describe, used_settings


def report_run(run: Path, results: Path, out: Path, below: str) -> None:
    record, provenance = RunRecord.read(run / "run.json"), read_json(results / "provenance.json")
    if provenance["encoder"] != fingerprint(run / "encoder.pt"):
        raise UserError(f"{results} holds the scores of another encoder than {run}. Evaluate it again.")
    scoring = provenance["settings"]
    used = used_settings(record.settings) | {"image_size": record.image_size}
    if "train.batch_size" in used:
        used["train.batch_size"] = record.batch_size
    main = {key: value for key, value in used.items() if key.startswith(SUMMARISED) and value != "all"}
    training = f"{record.train_steps:,} steps on {record.train_images:,} images, with {describe(main)}."
    if provenance.get("task") == "objects":
        report_objects(results, f"Training took {training}", out, below)
        return
    outcomes = Outcomes([Finished(run, results)], failed=0, planned=1)
    (metrics,) = outcomes.metrics
    facts = {
        "Training": training,
        "Its other settings": describe({key: used[key] for key in used if not key.startswith(SUMMARISED)})
        or "None.",
        "Scoring": f"On the {metrics['scored_on']}.",
    }
    if "n_labels" in metrics:
        facts["Scoring"] += (
            f" The probe has {metrics['n_labels']:,} labels, a share of {scoring['label_fraction']:g}, "
            f"in each of {scoring['repeats']} repeats."
        )
    label = str(
        used.get(
            "train.method", "untrained" if record.settings.model.weights == "none" else "as it was given"
        )
    )
    table = accuracy_table("run", "Accuracy", [Setting(label, outcomes)])
    write_report(f"Run of {label}", facts, [table], {}, out, below)
