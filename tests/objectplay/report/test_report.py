import csv
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest, bootstrap

from objectplay.core.errors import UserError
from objectplay.core.files import read_csv, write_csv
from objectplay.report import latex, summary
from objectplay.report.outcomes import Finished, Outcomes, Setting
from objectplay.report.page import write_report
from objectplay.training.evaluation.intervals import interval, wilson_interval
from tests.browser import needs_browser, opened
from tests.support import cli, read_json

CLASSES = {"classes_scored": ["<b>", "=cup"], "classes_not_scored": ["lone"]}


def test_the_intervals_agree_with_scipy():
    random = np.random.default_rng(1)
    scores, images = random.uniform(20, 100, 36), random.integers(50, 200, 36)
    theirs = bootstrap(
        (scores, images), lambda s, n: np.average(s, weights=n), paired=True, method="percentile", rng=0
    )
    assert interval(scores, images) == pytest.approx(tuple(theirs.confidence_interval), abs=0.4)
    assert wilson_interval(84, 50) == pytest.approx(
        100 * np.array(binomtest(42, 50).proportion_ci(method="wilson"))
    )


def setting(folder, label, gap, *seeds, failed=0, column="top1"):
    folders = [folder / f"{gap}-{seed}" for seed in range(len(seeds))]
    for results, scores in zip(folders, seeds, strict=True):
        results.mkdir()
        (results / "metrics.json").write_text(json.dumps(CLASSES))
        header = [
            "class",
            "images",
            "knn_top1",
            "untrained_top1",
            "untrained_knn_top1",
            "chance_top1",
            "top1",
            column,
        ]
        rows = (
            [name, 10, 50, 30, 40, 25, 1, score]
            for name, score in zip(["<b>", "<b>", "=cup"], scores, strict=True)
        )
        write_csv(results / "objects.csv", header, rows)
        (results / "similarity.csv").write_text(
            "motion,gap_seconds,pairs,similarity\nrx,0,5,1\nhodgepodge,1,4,0.5\n"
        )
        (results / "history.csv").write_text("epoch,loss\n1,2\n2,1\n")
        Image.new("RGB", (8, 8)).save(results / "neighbours.png")
    outcomes = Outcomes([Finished(results, results) for results in folders], failed, 2)
    return Setting(label, outcomes, line="_$\\bad{$ <i>", key="pairs.gap", value=gap)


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
        ["51.0 ± 1.4", "11.0 to 91.0", "30.0", "25.0", "", "2 done", "46.5"],
        ["56.0", "16.0 to 96.0", "30.0", "25.0", "+5.0 (+5.0 to +5.0)", "1 done, 1 failed", ""],
        ["", "", "", "", "", "2 not run", ""],
    ]
    knn, classes = table.details
    assert list(knn.shown[0].values())[1:5] == ["50.0 ± 0.0", "50.0 to 50.0", "40.0", "25.0"]
    assert [list(row.values())[1:5] for row in classes.shown[:2]] == [
        ["<b>", "2", "31.0 ± 1.4", "11.0 to 51.0"],
        ["=cup", "1", "91.0 ± 1.4", ""],
    ]
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page and "<i>" not in page and page.count("data:image/png") == 5
    assert "classes: &lt;b&gt;, =cup. Not scored, for want of a test object: lone." in page
    assert "://" not in page and "<b>" not in (tmp_path / "tables.md").read_text()
    rows = list(csv.DictReader((tmp_path / "table-1.csv").read_text().splitlines()))
    assert (rows[1]["setting"], rows[1]["difference"], rows[1]["knn_low"]) == ("'=1+1", "5.0", "50.0")
    assert read_csv(tmp_path / "table-1-classes.csv")[1]["class"] == "'=cup"
    for kind, name in (("accuracy", "_$\\bad{$ <i>"), ("classes", "=cup"), ("loss", "<b>")):
        assert name in ElementTree.parse(tmp_path / f"table-1-{kind}.svg").getroot().itertext()
        assert b"/Type3" not in (tmp_path / f"table-1-{kind}.pdf").read_bytes()


def test_latex_takes_no_name_for_a_command():
    text = latex.table(
        [{"Setting": "[1] \\input{x} 5% a_b & c--d\n#", "Top-1": "1 ± 2"}], ["Setting"], "a\n\\b"
    )
    assert text.splitlines()[5] == r"{[}1] \textbackslash{}input\{x\} 5\% a\_b \& c-{}-d \# & 1 $\pm$ 2 \\"
    assert text.splitlines()[1] == r"\begin{tabular}{lr}"


@needs_browser
def test_a_runs_report_in_a_browser(shards, run):
    cli("evaluate", shards, "--run", run, "--out", "results", "--report")
    metrics = read_json(Path("results/metrics.json"))
    with opened(Path("results/report.html")) as page:
        cells = page.locator("table").first.locator("td").all_text_contents()
        top1, low, high, untrained = (
            metrics[key] for key in ("top1", "top1_low", "top1_high", "untrained_top1")
        )
        assert cells[:5] == ["simclr", f"{top1:.1f}", f"{low:.1f} to {high:.1f}", f"{untrained:.1f}", "33.3"]
        assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 300)") == [True] * 5
        links = [link.get_attribute("href") for link in page.locator("a").all()]
        assert len(links) == 20 and all(Path("results", link).is_file() for link in links)
        assert "mode range" not in page.content() and "invariance" not in page.content()
    shutil.rmtree("results/report")
    Path("results/report.html").write_text("mine")
    with pytest.raises(UserError, match=r"report\.html is in the way"):
        cli("evaluate", shards, "--run", run, "--out", "results", "--report")
