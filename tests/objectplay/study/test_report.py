import csv
import json

import numpy as np
import pytest
from scipy.stats import bootstrap

from objectplay.study import summary
from objectplay.study.page import write_report
from objectplay.training.evaluation.intervals import interval

CLASSES = {"classes_scored": ["<b>", "cup"], "classes_not_scored": ["lone"]}


def test_the_interval_agrees_with_scipy():
    random = np.random.default_rng(1)
    scores, images = random.uniform(20, 100, 36), random.integers(50, 200, 36)
    theirs = bootstrap(
        (scores, images), lambda s, n: np.average(s, weights=n), paired=True, method="percentile", rng=0
    )
    assert interval(scores, images) == pytest.approx(tuple(theirs.confidence_interval), abs=0.4)


def setting(folder, label, gap, *seeds, failed=0, column="top1"):
    folders = [folder / f"{gap}-{seed}" for seed in range(len(seeds))]
    for results, scores in zip(folders, seeds, strict=True):
        results.mkdir()
        (results / "metrics.json").write_text(
            json.dumps({"top1": 1, "knn_top1": 50} | CLASSES | {column: np.mean(scores)})
        )
        rows = "".join(f"o{n},c,10,1,{score}\n" for n, score in enumerate(scores))
        (results / "objects.csv").write_text(f"object,class,images,top1,{column}\n{rows}")
        (results / "similarity.csv").write_text(
            "motion,gap_seconds,pairs,similarity\nrx,0,5,1\nhodgepodge,1,4,0.5\n"
        )
    return summary.Setting(label, "$\\bad{$", gap, summary.Outcomes(folders, failed, 2))


def test_tables_are_paired_and_names_stay_text(tmp_path):
    settings = [
        setting(tmp_path, "<b>", 0, [10, 50, 90], [12, 52, 92]),
        setting(tmp_path, "=1+1", 1, [16, 56, 96], failed=1, column="head_top1"),
        setting(tmp_path, "later", 2),
    ]
    table = summary.accuracy_table("1", "<i>", settings)
    table.add_reference("Theirs", {"<b>": 46.5})
    write_report("x", {}, [table], {"rotation": ["rx"]}, tmp_path)
    assert [list(row.values())[1:] for row in table.shown] == [
        ["51.0 ± 1.4", "11.0 to 91.0", "", "50.0 ± 0.0", "2 done", "46.5"],
        ["56.0", "16.0 to 96.0", "+5.0 (+5.0 to +5.0)", "50.0", "1 done, 1 failed", ""],
        ["", "", "", "", "2 not run", ""],
    ]
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page and "<i>" not in page and page.count("data:image/png") == 2
    assert "classes: &lt;b&gt;, cup. Not scored, for want of a test object: lone." in page
    assert "://" not in page and "<b>" not in (tmp_path / "tables.md").read_text()
    rows = list(csv.DictReader((tmp_path / "table-1.csv").read_text().splitlines()))
    assert (rows[1]["setting"], rows[1]["difference"]) == ("'=1+1", "5.0")
