"""Time by interface, on ETH-80 and at Toybox's size: python -m benchmarks.interfaces FOLDER"""

import os
import shlex
import shutil
import sys
import tarfile
from pathlib import Path

from benchmarks import rehearsal
from benchmarks.measure import DATA, cost_of_command, print_table

STUDY = "seeds: [1]\ntables: {one: {title: One run, settings: {one: {}}}}\n"
PAIRS = "import objectplay; objectplay.PairDataset('data/shards/1fps')[0]"
FEATURES = """
import objectplay, torch
encoder, prepare = objectplay.load_encoder('runs/pretrain')
for split in ('train', 'test'):
    pairs = objectplay.PairDataset('data/shards/1fps', split, positive='self', transform=prepare)
    with torch.no_grad():
        for images, *_ in torch.utils.data.DataLoader(pairs, 256):
            encoder(images)
"""


def commands(videos: Path, boxes: list[Path], cifar: Path) -> list[tuple[str, str, list[str]]]:
    """Each feature, its interface and its command, in an order in which they can run."""
    build = ["objectplay", "build", str(videos), *(f"--boxes={path}" for path in boxes), "--out=shards"]
    python = [sys.executable, "-c"]
    lines = [
        ("build", "command", build),
        ("build", "DVC", "dvc repro -q shard"),
        ("build, with nothing changed", "command", build),
        ("build, with nothing changed", "DVC", "dvc repro -q shard"),
        ("pretrain", "command", "objectplay pretrain shards --out=own/run"),
        ("pretrain", "DVC", "dvc repro -q -s pretrain"),
        ("evaluate and report", "command", "objectplay evaluate shards --run=own/run --out=own/results"),
        ("evaluate and report", "DVC", "dvc repro -q -s evaluate report"),
        ("transfer", "command", ["objectplay", "transfer", str(cifar), "--run=own/run", "--out=own/cifar"]),
        ("transfer", "DVC", "dvc repro -q -s transfer"),
        ("pretrain, evaluate and report", "study", "objectplay study one"),
        ("everything, with nothing changed", "DVC", "dvc repro -q"),
        ("everything, with nothing changed", "study", "objectplay study one"),
        ("an epoch's pairs", "command", "objectplay pairs data/shards"),
        ("an epoch's pairs", "Python", [*python, PAIRS]),
        (
            "features",
            "command",
            "objectplay embed data/shards --run=runs/pretrain --out=own/features.parquet",
        ),
        ("features", "Python", [*python, FEATURES]),
    ]
    return [
        (feature, interface, shlex.split(c) if isinstance(c, str) else c) for feature, interface, c in lines
    ]


def time_all(work: Path, videos: Path, boxes: list[Path], cifar: Path) -> dict[tuple[str, str], float]:
    shutil.rmtree(work, ignore_errors=True)
    profile = f"{{videos: {videos}, boxes: [{', '.join(map(str, boxes))}], image_size: 32, epochs: 1}}"
    settings = ["profile=toybox", f"profiles.toybox={profile}", f"transfer.datasets={{cifar: {cifar}}}"]
    cost_of_command("objectplay", "init", work, *(f"-S{setting}" for setting in settings))
    (work / "studies").mkdir()
    (work / "studies/one.yaml").write_text(STUDY)
    seconds = {}
    for feature, interface, command in commands(videos, boxes, cifar):
        os.environ["OBJECTPLAY_CACHE"] = str(
            work / f"cache-{interface}"
        )  # so that none gains by another's work
        seconds[feature, interface] = cost_of_command(*command, cwd=work).seconds
    return seconds


def main(folder: Path) -> None:
    if not (folder / "videos").exists():
        rehearsal.make_videos(folder / "videos")
    with tarfile.open(DATA / "cifar10.tar") as archive:
        archive.extractall(folder / "cifar", filter="data")
    cifar = next((folder / "cifar").rglob("train")).parent
    sets = {
        "ETH-80": (DATA / "eth80/videos", [DATA / "eth80/boxes.csv"]),
        "Toybox's size": (folder / "videos", rehearsal.BOXES),
    }
    small, large = (time_all(folder / "interfaces", *inputs, cifar) for inputs in sets.values())
    print_table(
        ["Feature", "Interface", *sets], ([*key, f"{small[key]:.1f}", f"{large[key]:.1f}"] for key in small)
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
