"""The task `objects` on real data: python -m benchmarks.recognition FOLDER [PART...] [--seeds N]

The parts are cartons, unknown, few, place and speed. FOLDER keeps each recogniser, so it is trained once.
Settings were chosen on the cartons' training and validation photographs, and on ETH-80's objects 6 to 10.
The search of tiles was added after seeing the mistakes on objects 1 to 5.
"""

import argparse
import contextlib
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

import objectplay
from benchmarks.measure import DATA, cost_of, cost_of_command, interleave, print_table, ratio

PRODUCTS = {path.name: path for path in sorted(DATA.glob("cartons/train/*/*"))}
CLASSES = sorted(path.name for path in DATA.glob("eth80/videos/*"))
TOYS = [f"{name}_{n:02}" for place, name in enumerate(CLASSES) for n in ((1, 2, 3), (4, 5))[place % 2]]
Queries = Sequence[tuple[str, Path | np.ndarray]]  # each image with its object


def run(*arguments: object) -> None:
    subprocess.run(["objectplay", *map(str, arguments)], check=True, stderr=subprocess.DEVNULL)


def build(folder: Path, files: dict[str, Sequence[Path]]) -> Path:
    for name, own in files.items():
        (folder / "things" / name).mkdir(parents=True, exist_ok=True)
        for file in own:
            shutil.copy(file, folder / "things" / name)
    options = ("--boxes=auto", "-Stask=objects", "-Scrops.rates=3")
    run("build", folder / "things", *options, "--out", folder / "shards")
    return folder / "shards/3fps"


def learn(shards: Path, seed: int, *, frozen: bool = False, enrol: Path | None = None) -> Path:
    """A recogniser that is trained on these shards, and knows their objects or those of `enrol`."""
    name = "frozen" if frozen else f"seed{seed}"
    trained, out = shards.parents[1] / name, shards.parents[1] / f"{name}-{'enrolled' if enrol else 'own'}"
    if not (trained / "run.json").exists():
        run("pretrain", shards, "--out", trained, f"-Strain.seed={seed}", *["-Sepochs=0"] * frozen)
    if not out.exists():
        run("enrol", enrol or shards, "--run", trained, "--out", out)
    return out


def ask(folder: Path, queries: Queries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each image: whether the right object came first, its score, and whether it was accepted."""
    recogniser = objectplay.load_recogniser(folder)
    found = [(name, recogniser.identify(image)) for name, image in queries]
    right, scores, known = zip(
        *((name == one.object, one.score, one.known) for name, one in found), strict=True
    )
    return np.array(right), np.array(scores), np.array(known)


def show(title: str, figures: dict[str, list[float]]) -> None:
    rows = (
        [name, f"{100 * np.mean(v):.1f}", ", ".join(f"{100 * one:.1f}" for one in v)]
        for name, v in figures.items()
    )
    print_table([title, "Mean", "Each seed"], rows)


def photographs(split: str) -> Queries:
    return [(path.parent.name, path) for path in sorted(DATA.glob(f"cartons/{split}/*/*/*.jpg"))]


def products(names: Sequence[str]) -> dict[str, Sequence[Path]]:
    return {name: sorted(PRODUCTS[name].iterdir()) for name in names}


def cartons(folder: Path, seeds: range) -> None:
    shards, figures = build(folder / "cartons", products(list(PRODUCTS))), {}
    for split in ("test", "val"):
        answers = [ask(learn(shards, seed), photographs(split)) for seed in seeds]
        figures[f"{split}: top-1"] = [right.mean() for right, _, _ in answers]
        figures[f"{split}: named rightly"] = [(right & known).mean() for right, _, known in answers]
        figures[f"{split}: top-1, frozen"] = [
            ask(learn(shards, 0, frozen=True), photographs(split))[0].mean()
        ]
    show("31 cartons", figures)


def unknown(folder: Path, seeds: range) -> None:
    """Each seed draws its own 11 products."""
    every, queries, rows = build(folder / "cartons", products(list(PRODUCTS))), photographs("test"), []
    for seed in seeds:
        names = sorted(np.random.default_rng(seed).permutation(list(PRODUCTS))[11:])
        shards, mine = (
            build(folder / f"twenty{seed}", products(names)),
            np.isin([n for n, _ in queries], names),
        )
        right, scores, known = ask(learn(shards, seed), queries)
        enrolled = ask(learn(shards, seed, enrol=every), queries)[0]
        rows.append(
            {
                "named rightly at 5% false accepts": (right & (scores > np.quantile(scores[~mine], 0.95)))[
                    mine
                ],
                "at its own threshold: named rightly": (right & known)[mine],
                "at its own threshold: false accepts": known[~mine],
                "all enrolled: top-1 of the 20": enrolled[mine],
                "all enrolled: top-1 of the 11": enrolled[~mine],
            }
        )
    show("Trained on 20 cartons", {name: [row[name].mean() for row in rows] for name in rows[0]})


def video_of(toy: str, take: str) -> Path:
    return DATA / f"eth80/videos/{toy[:-3]}/{toy}_{take}.mp4"


def frames_of(path: Path) -> list[np.ndarray]:
    with av.open(path) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def cut_out(frame: np.ndarray) -> np.ndarray:
    """RGBA, without ETH-80's blue backdrop. The mask goes by colour, and so is not the tracker's."""
    is_blue = (frame[..., 2] + 8.0 > 1.18 * (frame[..., 0] + 8.0)) & (
        cv2.cvtColor(frame, cv2.COLOR_RGB2LAB)[..., 2] < 120
    )
    parts = cv2.morphologyEx((~is_blue).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    outline = max(cv2.findContours(parts, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)
    left, top, width, height = cv2.boundingRect(outline)
    mask = cv2.drawContours(np.zeros_like(parts), [outline], 0, 255, -1)
    return np.dstack([frame, mask])[top : top + height, left : left + width]


def unseen_views(*, pasted: bool) -> Queries:
    """The `low` videos. Pasted, a toy has 30 to 60% of the height of a 4:3 photograph, anywhere in it."""
    paths = [*sorted(DATA.glob("toybox/frames/*")), *sorted(DATA.glob("cartons/val/*/*/*_001.jpg"))]
    random, queries = np.random.default_rng(0), []
    for toy in TOYS:
        for frame in frames_of(video_of(toy, "low")):
            scene = Image.open(paths[random.integers(len(paths))]).convert("RGB").resize((480, 360))
            front = Image.fromarray(cut_out(frame))
            scale = random.uniform(0.3, 0.6) * scene.height / max(front.size)
            front = front.resize((round(front.width * scale), round(front.height * scale)))
            scene.paste(front, tuple(random.integers(np.subtract(scene.size, front.size))), front)
            queries.append((toy, np.asarray(scene) if pasted else frame))
    return queries


def place(folder: Path, seeds: range) -> None:
    shards = build(folder / "toys", {toy: [video_of(toy, "equator"), video_of(toy, "high")] for toy in TOYS})
    figures = {}
    for where, queries in (
        ("as filmed", unseen_views(pasted=False)),
        ("new place", unseen_views(pasted=True)),
    ):
        answers = [ask(learn(shards, seed), queries) for seed in seeds]
        figures[f"{where}: top-1"] = [right.mean() for right, _, _ in answers]
        figures[f"{where}: named rightly"] = [(right & known).mean() for right, _, known in answers]
        figures[f"{where}: top-1, frozen"] = [ask(learn(shards, 0, frozen=True), queries)[0].mean()]
    others = [f"{name}_{n:02}" for name in CLASSES for n in (6, 7, 8)]
    strangers = [(toy, frame) for toy in others for frame in frames_of(video_of(toy, "low"))]
    figures["24 other toys: false accepts"] = [
        ask(learn(shards, seed), strangers)[2].mean() for seed in seeds
    ]
    show("20 toys of ETH-80", figures)


def few(folder: Path, seeds: range) -> None:
    """Each seed draws its own images."""
    stills = {toy: [] for toy in TOYS}
    (folder / "stills").mkdir(exist_ok=True)
    for toy, files in stills.items():
        for frame in (*frames_of(video_of(toy, "equator")), *frames_of(video_of(toy, "high"))):
            files.append(folder / f"stills/{toy}_{len(files)}.png")
            Image.fromarray(frame).save(files[-1])
    sets = {
        "cartons": (products(list(PRODUCTS)), photographs("test")),
        "toys": (stills, unseen_views(pasted=False)),
    }
    figures: dict[str, list[float]] = {}
    for (name, (files, queries)), count, seed in (
        (s, n, seed) for s in sets.items() for n in (2, 5) for seed in seeds
    ):
        random = np.random.default_rng(seed)
        drawn = {key: list(random.choice(own, count, replace=False)) for key, own in files.items()}
        shards = build(folder / f"{name}-{count}-{seed}", drawn)
        for frozen in (False, True):
            right = ask(learn(shards, seed, frozen=frozen), queries)[0]
            figures.setdefault(f"{name}, {count} images" + ", frozen" * frozen, []).append(right.mean())
    show("Top-1 from a few images", figures)


def speed(folder: Path, seeds: range) -> None:
    """The peer decodes in a pool of threads too, and runs the same network in torch on the same tiles."""
    from concurrent.futures import ThreadPoolExecutor

    import torch
    from torchvision.transforms.functional import normalize, resize, to_tensor

    from objectplay.core.parallel import cores
    from objectplay.jobs.identify import identify
    from objectplay.recognition.recogniser import _tiles
    from objectplay.training.evaluation.enrol import WholeAndCentre
    from objectplay.training.hardware import choose_hardware

    shutil.rmtree(work := folder / "mine", ignore_errors=True)
    run("init", work, "--videos", DATA / "cartons/train")
    repro = ("env", f"OBJECTPLAY_CACHE={work / 'cache'}", "dvc", "repro")
    whole, test = cost_of_command(*repro, cwd=work), DATA / "cartons/test"
    files, (network, prepare) = (
        sorted(test.glob("*/*/*.jpg")),
        objectplay.load_encoder(work / "runs/pretrain"),
    )
    enrol = cost_of_command(
        "objectplay", "enrol", "data/shards", "--run=runs/pretrain", "--out=again", cwd=work
    )
    cold = np.median(
        [cost_of_command("objectplay", "identify", files[0], cwd=work).seconds for _ in range(7)]
    )
    network, hardware = WholeAndCentre(network).to(memory_format=torch.channels_last), choose_hardware()

    recogniser = objectplay.load_recogniser(work / "runs/recogniser")
    searched = {path for path in files if recogniser._scores(Image.open(path)).max() < recogniser.threshold}

    def load(path: Path) -> torch.Tensor:
        whole = Image.open(path).convert("RGB")
        images = [
            to_tensor(resize(part, [224, 224]))
            for part in (whole, *(_tiles(whole) if path in searched else []))
        ]
        return normalize(torch.stack(images), prepare.mean.flatten(), prepare.std.flatten())

    @torch.inference_mode()
    def in_torch(batch: int, precision: torch.dtype) -> float:
        started = time.perf_counter()
        with (
            ThreadPoolExecutor(cores()) as pool,
            torch.autocast("cpu", precision, precision != torch.float32),
        ):
            for start in range(0, len(files), batch):
                images = torch.cat(list(pool.map(load, files[start : start + batch])))
                network(images.contiguous(memory_format=torch.channels_last))
        return time.perf_counter() - started

    def ours() -> float:
        with (folder / "rows.csv").open("w") as out, contextlib.redirect_stdout(out):
            return cost_of(lambda: identify([test], work / "runs/recogniser", 3)).seconds

    peers = {
        f"torch, {batch} at a time, {precision}": lambda b=batch, p=precision: in_torch(b, p)
        for batch, precision in dict.fromkeys(
            [(1, torch.float32), (16, torch.float32), (16, hardware.precision)]
        )
    }
    seconds = interleave({"identify": ours, **peers}, rounds=3)
    print(f"dvc repro {whole.seconds:.0f} s, enrol {enrol.seconds:.1f} s, one photograph {cold:.2f} s")
    print(f"{len(searched)} of {len(files)} photographs are searched in tiles.\n")
    print_table(
        ["A folder", "ms a photograph", "Times ours"],
        (
            [name, f"{1000 * np.median(own) / len(files):.2f}", f"{ratio(own, seconds['identify']):.2f}"]
            for name, own in seconds.items()
        ),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cartons, unknown, few, place, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for name in given.parts:
        parts[name](given.folder.absolute(), range(given.seeds))
