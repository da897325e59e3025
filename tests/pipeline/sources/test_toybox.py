"""Each known fact of Toybox, against its real box files and frames."""

import csv
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

from objectplay.core.errors import UserError
from objectplay.core.parallel import Pool
from objectplay.pipeline.settings import Inputs, Split
from objectplay.pipeline.sources import toybox
from objectplay.pipeline.stages import scan
from objectplay.pipeline.stages.boxes import boxes
from tests.clips import PANEL, encode, ffmpeg_frames, make_clip, number_in, run_ffmpeg
from tests.support import DATA, build, cli, needs_data, pixels_of, read_json, read_samples

HEADER = "left,top,width,height,ca,no,tr,fr"
REAL = [DATA / "toybox/toybox_rot_frames_fixed.csv", DATA / "toybox/toybox_fps1_1080p_hodge_bbox.csv"]
ARCHIVES = {"cat duck giraffe horse": "animals", "ball cup mug spoon": "households"}


def usual_name(class_name, number, motion):
    archive = next((name for classes, name in ARCHIVES.items() if class_name in classes.split()), "vehicles")
    return f"{archive}/{class_name}_{number:02}_pivothead/{class_name}_{number:02}_pivothead_{motion}.mp4"


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("fps", ["24", "25", "30000/1001", "30", "60000/1001"])
def test_the_clock_picks_what_ffmpeg_picks(tmp_path, fps):
    video = make_clip(tmp_path / "a.mp4", 400, fps=fps)
    run_ffmpeg("-i", video, "-r", 6, "-vf", "crop=64:64:40:16", tmp_path / "%03d.png")
    picked = [number_in(cv2.imread(str(path))) for path in sorted(tmp_path.glob("*.png"))]
    assert toybox.source_frame(np.arange(1, len(picked) + 1), Fraction(fps)).tolist() == picked


def test_frames_scaling_and_rates(tmp_path):
    full_size = np.multiply(PANEL, [12, 11.25, 12, 11.25]).tolist()
    for motion in ("rxplus", "hodgepodge", "absent"):
        make_clip(tmp_path / "videos" / usual_name("cat", 4, motion), 100)
    rows = [
        (*full_size, "cat", 4, motion, fr) for motion in ("rxplus", "hodgepodge") for fr in (1, 7, 13, 19)
    ]
    shards = build(tmp_path, rows, HEADER)
    slow, fast = read_samples(shards / "1fps"), read_samples(shards / "3fps")
    assert [sample["frame"] for sample in slow] == [0, 24, 54, 84] * 2
    assert [sample["frame"] for sample in fast] == [0, 4, 14, 24, 34, 44, 54, 64, 74, 84]
    assert [sample["step"] for sample in fast] == list(range(10))
    assert {(s["object"], s["motion"], s["split"]) for s in fast} == {("cat_04", "rxplus", "test")}
    assert all(number_in(pixels_of(s)) == s["frame"] and s["crop"] == list(PANEL) for s in slow + fast)
    assert "AIVAS" in (shards / "3fps/README.md").read_text()
    with pytest.raises(UserError, match=r"\[1, 2, 3, 6\], not 4"):
        build(tmp_path, S=["crops.rates=[1,4]"])


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """All 2,520 videos as links to one, under the names that the lab's copy has."""
    folder = tmp_path_factory.mktemp("toybox")
    clip = encode(folder / "clip.mp4", np.zeros((1030, 36, 64, 3), np.uint8))
    wrong = {
        "cup_21_pivothead_": "truck_21_pivothead_",
        "car_03_pivothead_rzminus": "car_03_pivothead_rzminusb",
        "duck_06_pivothead_rxminus": "duck_06_pivothead_rxminu",
        "giraffe_02_pivothead_rzplus": "giraffe_02_pivothead_rplus",
    }
    for video in {(row["ca"], int(row["no"]), row["tr"]) for path in REAL for row in rows_of(path)}:
        name = usual_name(*video)
        for right, misnamed in wrong.items():
            name = name.replace(right, misnamed)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(clip)
    return folder, scan.inspect_video(clip)


@pytest.fixture
def sample(stand_ins, tmp_path, monkeypatch):
    folder, inspected = stand_ins
    monkeypatch.setattr(scan, "inspect_video", lambda path: replace(inspected, content=str(path), markers=[]))

    def sample(files, exclude=()):
        boxes(
            scan.scan(Inputs(videos=folder, boxes=files, exclude=exclude), version="", pool=Pool(1)),
            "",
            [1, 3],
            Split(test_fraction=0.5, seed=0),
            tmp_path / "table",
            tmp_path / "counts",
        )
        return read_json(tmp_path / "counts"), pq.read_table(tmp_path / "table")

    return sample


@needs_data
def test_the_real_boxes_give_the_papers_data_set(sample):
    counts, table = sample(REAL)
    totals = {rate: (of_rate["all"], of_rate["test"]) for rate, of_rate in counts["samples"].items()}
    assert totals == {"1fps": (55_010, 5_548), "3fps": (135_804, 13_734)}
    assert counts["boxes"] == {
        "repaired": 44,
        "out_of_view": 14,
        "dropped_after_end": 0,
        "dropped_collapsed_at_end": 1,
    }
    slow = table.filter(table["rate"].to_numpy() == 1).to_pylist()
    tested = {row["object"] for row in slow if row["split"] == "test"}
    assert set(Counter(name[:-3] for name in tested).values()) == {3} and len(tested) == 36
    assert {"airplane_02", "ball_09", "horse_10", "truck_08"} <= tested
    assert all("cup_21_pivothead/truck_21" in row["video"] for row in slow if row["object"] == "cup_21")

    given = {(r["ca"], int(r["no"]), r["tr"], int(r["fr"])): r for path in REAL for r in rows_of(path)}
    for row in slow:
        video, fr = (row["class"], int(row["object"][-2:]), row["motion"]), 1 + 6 * row["step"]
        frs = [fr] if row["box_source"] == "annotated" else [fr - 6, fr + 6]
        cells = [[given[*video, n][side] for side in ("left", "top", "width", "height")] for n in frs]
        if all(box[0] for box in cells):
            assert np.allclose(np.multiply(row["box"], 30), np.array(cells, float).mean(axis=0))
        assert row["crop"][2] == row["crop"][3] or row["crop"][3] == 36


@needs_data
def test_the_published_form_and_one_archive(sample, tmp_path):
    """The published rotation file has the hodgepodge file's columns, and a further row for each video."""
    rows = rows_of(REAL[0])
    rows += [
        row | {"fr": int(row["fr"]) + 6} for row in {(r["ca"], r["no"], r["tr"]): r for r in rows}.values()
    ]
    with (tmp_path / "published.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows_of(REAL[1])[0]), restval="x")
        writer.writeheader()
        writer.writerows(row | {"left": f"{row['left']}.0"} for row in rows)
    counts, _ = sample([tmp_path / "published.csv", REAL[1]])
    assert (counts["samples"]["1fps"]["all"], counts["samples"]["1fps"]["test"]) == (57_170, 5_764)
    counts, _ = sample(REAL, ["households/*", "vehicles"])
    assert list(counts["samples"]["1fps"]["classes"]) == ["cat", "duck", "giraffe", "horse"]
    assert counts["videos"]["excluded"] == 1680


@needs_data
def test_crops_of_the_real_frames_match_the_labs(tmp_path):
    first = [r for r in rows_of(REAL[0]) if (r["no"], r["tr"], r["fr"]) == ("1", "rzplus", "1")]
    for row in first:
        frame = cv2.imread(str(DATA / f"toybox/frames/{row['ca']}_01_pivothead_rzplus.mp4_001.jpeg"))
        encode(tmp_path / "videos" / usual_name(row["ca"], 1, "rzplus"), [frame], crf=10, preset="ultrafast")
    shards = build(tmp_path, [row.values() for row in first], HEADER, S=["crops.size=128"])
    errors = {}
    for sample in read_samples(shards / "1fps"):
        labs = cv2.imread(str(DATA / f"toybox/crops/{sample['class']}_01_pivothead_rzplus_001.png"))
        ours, labs = (cv2.GaussianBlur(image, (0, 0), 1).astype(int) for image in (pixels_of(sample), labs))
        errors[sample["class"]] = np.abs(ours - labs).mean()
    assert len(errors) == 12
    assert {name for name, error in errors.items() if error > 3} == {"giraffe", "helicopter", "spoon"}, errors


def test_preview_draws_the_boxes(tmp_path):
    name = usual_name("cat", 1, "rxplus")
    encode(tmp_path / "videos" / name, np.zeros((36, 108, 192, 3), np.uint8))
    shards = build(tmp_path, [(400, 400, 600, 200, "cat", 1, "rxplus", fr) for fr in (1, 7)], HEADER)
    cli("preview", shards, "--video", name.rpartition("/")[2])
    frames, _ = ffmpeg_frames(tmp_path / "preview/cat_01_pivothead_rxplus.boxes.mp4")
    strongest = [frames[n, y, 350].argsort().tolist() for n, y in [(0, 200), (12, 200), (12, 100)]]
    assert strongest[0][2] == 1 and strongest[1] == [0, 1, 2] and strongest[2] == [2, 1, 0]
    assert len(frames) == 36 and frames[34, 30:].max() < 30
    assert cv2.imread(str(tmp_path / "preview/crops.jpg")) is not None
