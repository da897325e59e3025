"""Evaluation against the authors' probe and scikit-learn. python -m benchmarks.evaluation SHARDS RUN..."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch import nn
from torchvision.models import resnet18
from torchvision.transforms.functional import normalize, to_tensor

from benchmarks.measure import print_table
from benchmarks.training_peers import Views
from objectplay.training.backbones.architecture import IMAGENET_MEAN, IMAGENET_STD
from objectplay.training.data.images import shard_reader
from objectplay.training.data.index import rate_folders
from objectplay.training.data.shards import Samples, Shards
from objectplay.training.evaluation.encoder import Encoder
from objectplay.training.evaluation.probes import fit_linear_probe
from objectplay.training.evaluation.scores import COPIES, PROBE_C, Task, labelled_subsets, score
from objectplay.training.evaluation.settings import Evaluate
from objectplay.training.run_record import RunRecord
from objectplay.training.settings import Augment

SETTINGS = Evaluate(label_fraction=0.1, repeats=5, seed=0)


def authors_probe(run: Path, size: int, train: Samples, test: Samples, device: torch.device) -> float:
    """For each repeat, 40 epochs of SGD, with fresh augmentations and forward passes."""
    backbone = resnet18().eval()
    backbone.fc = nn.Identity()
    backbone.load_state_dict(torch.load(run / "encoder.pt", weights_only=True))
    backbone.to(device).requires_grad_(False)
    images = (Image.fromarray(shard_reader(test, size)(number)) for number in range(len(test)))
    plain = torch.stack([normalize(to_tensor(image), IMAGENET_MEAN, IMAGENET_STD) for image in images])
    queries, scores = torch.cat([backbone(part.to(device)) for part in plain.split(128)]), []
    torch.manual_seed(0)
    for subset in labelled_subsets(train["class_id"], SETTINGS):
        views, labels = (
            Views(train, size, subset[:, None].tolist(), Augment()),
            torch.tensor(train["class_id"][subset]),
        )
        head = nn.Linear(512, len(train.shards.index["classes"])).to(device)
        optimiser = torch.optim.SGD(head.parameters(), 0.02, momentum=0.9)
        schedule = torch.optim.lr_scheduler.StepLR(optimiser, 5, 0.7)
        for _ in range(40):
            for batch in torch.randperm(len(subset)).split(64):
                optimiser.zero_grad()
                logits = head(backbone(torch.cat([views[item] for item in batch]).to(device)))
                nn.functional.cross_entropy(logits, labels[batch].to(device)).backward()
                optimiser.step()
            schedule.step()
        scores.append(100 * np.mean(head(queries).argmax(1).cpu().numpy() == test["class_id"]))
    return float(np.mean(scores))


def agreement(encoder: Encoder, train: Samples, test: Samples) -> float:
    """The share of test images on which our solver and scikit-learn's agree, given the same features."""
    subset = labelled_subsets(train["class_id"], SETTINGS)[0]
    labels, random = train["class_id"][subset], np.random.default_rng(0)
    copies = [None, *(encoder.draw(random, len(subset)) for _ in range(COPIES))]
    features = encoder.augmented_features(shard_reader(train, encoder.size), subset, copies).cpu()
    queries = encoder.features(shard_reader(test, encoder.size), np.arange(len(test))).cpu()
    ours = fit_linear_probe(features, torch.tensor(labels), len(train.shards.index["classes"]), PROBE_C)
    gallery, asked = ((values - ours.centre) / ours.scale for values in (features.flatten(0, 1), queries))
    theirs = LogisticRegression(C=PROBE_C / len(copies), max_iter=2000).fit(
        gallery, np.tile(labels, len(copies))
    )
    return 100 * float(np.mean(theirs.predict(asked) == ours.predict(queries).numpy()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    arguments = parser.parse_args()
    test, rows = Shards(arguments.shards, min(rate_folders(arguments.shards))).samples("test"), {}
    for run in arguments.runs:
        encoder = Encoder(run)
        train = Shards(arguments.shards, RunRecord.read(run / "run.json").settings.pairs.fps).samples("train")
        agreed = agreement(encoder, train, test)
        started = time.perf_counter()
        ours = (
            score(encoder := Encoder(run), Task(train, test, encoder.size), SETTINGS).correct["top1"].mean()
        )
        between = time.perf_counter()
        theirs = authors_probe(run, encoder.size, train, test, encoder.hardware.device)
        rows[run.name] = [ours, theirs, (time.perf_counter() - between) / (between - started), agreed]
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    header = ["Run", "Our top-1", "Authors' probe", "Times as fast", "Agrees with scikit-learn, %"]
    print_table(header, ([name, *(f"{value:.1f}" for value in row)] for name, row in rows.items()))


if __name__ == "__main__":
    main()
