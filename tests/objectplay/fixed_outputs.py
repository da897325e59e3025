"""Each stage's output on a fixed input. `python -m tests.objectplay.fixed_outputs` records it.

The record of a stage is only rewritten when its revision has been raised.
"""

import hashlib
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cv2
import numpy as np
import pyarrow.parquet as pq
import torch

from benchmarks.stand_ins import write_crops, write_shards
from objectplay.core.cache import Cache
from objectplay.core.files import read_csv, read_json, write_json
from objectplay.core.parallel import Pool
from objectplay.pipeline.manifest import Manifest
from objectplay.pipeline.settings import Crops, Inputs, Split
from objectplay.pipeline.stages import tables
from objectplay.pipeline.stages.boxes import boxes
from objectplay.pipeline.stages.extract import extract
from objectplay.pipeline.stages.scan import scan
from objectplay.pipeline.stages.shard import shard
from objectplay.pipeline.stages.track import follow_all
from objectplay.pipeline.tracking.completion import complete
from objectplay.report.single import report_run
from objectplay.revisions import STAGES
from objectplay.training.backbones.backbone import load_backbone
from objectplay.training.data.shards import Shards
from objectplay.training.engine.pretrain import Saving, pretrain
from objectplay.training.evaluation.evaluate import evaluate
from objectplay.training.evaluation.settings import Evaluate, Transfer
from objectplay.training.evaluation.transfer import transfer
from objectplay.training.settings import Pretraining
from tests.clips import make_clip
from tests.scenes import ColourModel, red_box, write_scene
from tests.support import small, write_boxes

RECORD = Path(__file__).with_suffix(".json")
OF_THE_ENCODER = (
    "size_bytes",
    "fingerprint",
    "content",
    "markers",
)  # these differ between versions of ffmpeg
TRAIN = {"method": "simclr", "seed": 0, "batch_size": 64, "lr": 2e-5, "warmup": 0.4, "momentum": 0.9}
TRAIN |= {"weight_decay": 0.1, "temperature": 0.1, "false_negatives": "keep"}


def of_the_pipeline(folder):
    rows = []
    for number, options in enumerate([{}, {"vf": "scale=out_color_matrix=bt709", "colorspace": "bt709"}] * 6):
        make_clip(folder / f"videos/{number}.mp4", 40, number, qp=0, **options)
        narrow, large = (34 + number, 58.5, 12, 9), (-4, 6, 150, 70)
        rows += [(f"{number}.mp4", "toy", number, *row) for row in ((0, *narrow), (33, *large), (50, *large))]
    (folder / "cache").mkdir()
    manifest, table = folder / "manifest.json", folder / "boxes.parquet"
    box_files = [write_boxes(folder / "boxes.csv", rows)]
    scan(
        Inputs(videos=folder / "videos", boxes=box_files, exclude=["3.mp4"], credit="Me"),
        version="",
        pool=Pool(1),
    ).save(manifest)
    scanned = read_json(manifest)
    for video in scanned["videos"].values():
        video |= dict.fromkeys(OF_THE_ENCODER)
    boxes(
        Manifest.load(manifest),
        "a digest",
        [1, 3],
        Split(test_fraction=0.4, seed=0),
        table,
        folder / "counts.json",
    )
    samples, note = tables.load(table)
    note["videos"] = dict.fromkeys(note["videos"])
    settings = Crops(rates=[1, 3], size=32, quality=95)
    extract(
        folder / "videos", manifest, table, settings, folder, cache=Cache(folder / "cache", ""), pool=Pool(1)
    )
    places = tables.load(folder / "crops.parquet")[0].to_pylist()
    jpegs = (
        np.fromfile(folder / "crops" / p["file"], np.uint8, p["size"], offset=p["offset"]) for p in places
    )
    crops = [cv2.imdecode(jpeg, cv2.IMREAD_COLOR) for jpeg in jpegs]

    tracked = _tracked(folder)

    tables.save(table, samples, note)  # and crops that do not depend on a JPEG library
    write_crops(folder, bytes(range(256)), range(len(samples)), [100] * len(samples), 32)
    shard(table, folder, folder / "shards", [3])
    packed = folder / "shards/3fps"
    return {
        "scan": _digest(scanned),
        "track": _digest([vars(one) for one in tracked]),
        "boxes": _digest([samples.to_pylist(), note, read_json(folder / "counts.json")]),
        "extract": np.stack(crops[:8])[:, 1::3, 1::3].tobytes().hex(),
        "shard": _digest(
            [
                read_json(packed / "index.json") | {"samples_sha256": None},
                pq.read_table(packed / "samples.parquet").to_pylist(),
                (packed / "README.md").read_text(),
            ]
        ),
    }


def _tracked(folder):
    """With a stand-in for the model, whose arithmetic differs between processors."""
    write_scene(folder / "scene/toy/1.mp4", hidden=range(20, 26))
    given = write_boxes(folder / "given.csv", [("toy/1.mp4", "toy", 1, 31, *red_box(31))])
    manifest = scan(Inputs(videos=folder / "scene", boxes=["auto", given]), version="", pool=Pool(1))
    (followed,) = follow_all(
        folder / "scene", manifest, ColourModel, cache=Cache(folder / "cache", ""), pool=Pool(1)
    )
    return [complete(manifest.tracks[0], followed, manifest.videos["toy/1.mp4"])]


def of_training(folder):
    """On noise, where any change to a classifier changes its predictions."""
    noise = (
        np.random.default_rng(0).integers(256, size=(256, 6, 6, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
    )
    lossless = [cv2.imencode(".png", image)[1].tobytes() for image in noise]
    shards = write_shards(folder / "noise", 64, 1.5, lossless)
    for number, content in enumerate(lossless[:160]):
        path = folder / "set" / ("train" if number < 60 else "test") / "abc"[number % 3] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    pairs = {"positive": "transform", "fps": 1, "gap": 3, "mode": "range"}
    for epochs in (0, 4):
        (run := folder / f"run{epochs}").mkdir()
        settings = Pretraining(image_size=32, epochs=epochs, pairs=pairs, train=TRAIN, validate=False)
        start = load_backbone(settings.model, 32, None)
        pretrain(Shards(shards, 1), start, settings, Saving(run, Cache(run, "")))
    before, after = (torch.load(folder / f"run{epochs}/encoder.pt") for epochs in (0, 4))
    moves = [(after[name] - before[name]).norm().item() for name in ("conv1.weight", "layer4.1.bn2.weight")]
    losses = [float(row["loss"]) for row in read_csv(folder / "run4/history.csv")]
    for method in ("simclr", "byol", "vicreg"):
        (run := folder / method).mkdir()
        tuned = small(
            "recipe=tuned", f"train.method={method}", "train.batch_size=32", "train.lr=1e-3"
        ).pretraining
        pretrain(Shards(shards, 1), start, tuned, Saving(run, Cache(run, "")))
        moves.append((torch.load(run / "encoder.pt")["conv1.weight"] - before["conv1.weight"]).norm().item())
        moves.append(float(read_csv(run / "history.csv")[0]["loss"]))
    untrained, scored, transferred = folder / "run0", folder / "scored", folder / "transferred"
    scored.mkdir()
    evaluate(
        shards,
        untrained,
        Evaluate(label_fraction=0.5, repeats=2, seed=0),
        scored,
        Cache(scored, ""),
        validate=False,
    )
    transfer(folder / "set", untrained, Transfer(head="mlp", seed=0, datasets={}), transferred)
    report_run(untrained, scored, folder, "report")
    return {
        "report": sorted(path.name for path in (folder / "report").iterdir()),
        "pretrain": [float(f"{value:.5g}") for value in losses + moves],
        "evaluate": _scores(scored),
        "transfer": _scores(transferred),
    }


def _scores(results):
    predictions = "".join(row["prediction"] for row in read_csv(results / "predictions.csv"))
    return {"metrics": read_json(results / "metrics.json"), "predictions": predictions}


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def outputs(folder):
    without_bf16 = dict.fromkeys(["_is_avx512_bf16_supported", "_is_amx_tile_supported"], lambda: False)
    with patch.multiple("torch.cpu", **without_bf16), patch("torch.cuda.is_available", lambda: False):
        return of_the_pipeline(folder) | of_training(folder)


if __name__ == "__main__":
    record = read_json(RECORD) if RECORD.exists() else {}
    with TemporaryDirectory() as scratch:
        for stage, output in outputs(Path(scratch)).items():
            if record.get(stage, {}).get("revision", 0) < STAGES[stage].revision:
                record[stage] = {"revision": STAGES[stage].revision, "output": output}
    write_json(RECORD, record)
