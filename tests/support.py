"""Running the product as a user does, and reading what it wrote without its help."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from objectplay.cli import app
from objectplay.params import load

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("OBJECTPLAY_DATA", ROOT.parent / "shared/data")).absolute()
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"the real data is not in {DATA}")
HEADER = "video,class,object,frame,left,top,width,height"

# Spelt out, so that the tests pass whatever has been tried in the checkout's params.yaml.
SMALL = {
    "profile": "toybox",
    "profiles.toybox": "{videos: videos, boxes: boxes.csv, image_size: 32, epochs: 1}",
    "crops": "{rates: [1, 3], size: 64, quality: 95}",
    "pairs": "{positive: transform, fps: 1, gap: any, mode: range}",
    "train.method": "simclr",
    "train.batch_size": 16,
    "evaluate.repeats": 2,
    "transfer.datasets": "{}",
    "validate": "false",
    "devices": 1,
}
ENVIRONMENT = os.environ | {
    "PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}",
    "OMP_NUM_THREADS": "1",
    "PYTHONDONTWRITEBYTECODE": "",
    "CUDA_VISIBLE_DEVICES": "",
    **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")},
}
FORKS = []  # the folder of tests/forks.py's commands, once the session has started


def overrides(*changes):
    return [f"-S{change}" for change in (*(f"{key}={value}" for key, value in SMALL.items()), *changes)]


def small(*changes):
    return load([option[2:] for option in overrides(*changes)])


def trainer_on(shards, *changes, hardware=None, ranks=None):
    """With small settings; on the CPU in fp32 and as the only rank, unless told otherwise."""
    import torch

    from objectplay.jobs.train import load_backbone
    from objectplay.training.data.batches import Batches
    from objectplay.training.data.shards import Shards
    from objectplay.training.engine.ranks import Ranks
    from objectplay.training.engine.trainer import Trainer
    from objectplay.training.hardware import Hardware

    given, ranks = small(*changes), ranks or Ranks()
    settings = given.pretraining
    batches = Batches(Shards(shards, settings.pairs.fps), settings, ranks=ranks.count)
    return Trainer(
        batches,
        load_backbone(given),
        settings,
        hardware or Hardware(torch.device("cpu"), torch.float32),
        ranks,
    )


def cli(*arguments, S=()):
    """A command in this process, with small settings. A user's mistake raises UserError."""
    if arguments[0] == "evaluate" and "--report" not in arguments:  # which takes longer than the rest
        arguments += ("--no-report",)
    app([*map(str, arguments), *overrides(*S)], standalone_mode=False)


def start(*command, cwd=None, real=False, **options):
    """`objectplay`, `dvc` and `python` are tests/forks.py's, unless the `real` ones or options are given."""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    path = os.pathsep.join([*([] if real or options else FORKS), ENVIRONMENT["PATH"]])
    return subprocess.Popen(
        list(map(str, command)), cwd=cwd, env=ENVIRONMENT | {"PATH": path}, **output, **options
    )


def start_dvc(*arguments, cwd):
    """The real DVC, whose stages are forks."""
    return start(sys.executable, "-m", "dvc", *arguments, cwd=cwd)


def shell(*command, cwd=None, fails=False, **options):
    """A command in a process of its own. Returns all that it printed."""
    process = start(*command, cwd=cwd, **options)
    output, _ = process.communicate(timeout=600)
    assert bool(process.returncode) == fails, output
    assert "Traceback" not in output, output
    return output


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.02)


def epochs_in(history):
    return len(history.read_text().splitlines()) - 1 if history.exists() else -1


def write_boxes(path, rows, header=HEADER):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path


def build(folder, rows=None, header=HEADER, S=(), out="shards"):
    """Build `folder`/videos, with these rows or its boxes.csv."""
    boxes = folder / "boxes.csv" if rows is None else write_boxes(folder / "boxes.csv", rows, header)
    cli("build", folder / "videos", "--boxes", boxes, "--out", folder / out, S=S)
    return folder / out


def read_samples(folder):
    """One rate's samples, straight from the tars, by video and step."""
    samples = {}
    for path in sorted(folder.glob("*.tar")):
        with tarfile.open(path) as tar:
            for member in tar:
                key, kind = member.name.split(".", 1)
                sample = samples.setdefault(key, {"key": key, "shard": path.name})
                content = tar.extractfile(member).read()
                sample.update(json.loads(content) if kind == "json" else {kind: content})
    return sorted(samples.values(), key=lambda sample: (sample["video"], sample["step"]))


def without_masks(samples):
    return [{name: value for name, value in sample.items() if name != "mask.png"} for sample in samples]


def pixels_of(sample):
    return cv2.imdecode(np.frombuffer(sample["jpg"], np.uint8), cv2.IMREAD_COLOR)


def tree(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def read_json(path):
    return json.loads(path.read_text())


def snippets(page):
    """The Python blocks of a page."""
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
