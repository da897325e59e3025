"""An outside check of transfer, with ImageNet weights: python -m benchmarks.imagenet_check DATASET"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torchvision.models import resnet18

from benchmarks.measure import print_table
from objectplay.core.files import read_json, write_json
from objectplay.training.backbones.architecture import IMAGENET_MEAN, IMAGENET_STD
from objectplay.training.evaluation.datasets.layouts import open_dataset
from objectplay.training.evaluation.encoder import Encoder
from objectplay.training.evaluation.settings import Transfer
from objectplay.training.evaluation.transfer import ImageReader, transfer

SIZE = 128


def scores(weights: dict[str, torch.Tensor], path: Path, run: Path) -> list[float]:
    torch.save(weights, run / "encoder.pt")
    write_json(run / "run.json", {"image_size": SIZE, "mean": IMAGENET_MEAN, "std": IMAGENET_STD})
    found = []
    for head in ("mlp", "linear"):
        transfer(path, run, Transfer(head=head, seed=0, datasets={}), run)
        found.append(read_json(run / "metrics.json")["top1"])
    dataset = open_dataset(path, 0)
    _, labels, splits = map(np.array, zip(*dataset.entries, strict=True))
    features = Encoder(run).features(ImageReader(dataset, SIZE), np.arange(len(labels))).cpu().numpy()
    model = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=[0.001, 0.01, 0.1], cv=3, max_iter=500))
    model.fit(features[splits != "test"], labels[splits != "test"])
    return [*found, 100 * model.score(features[splits == "test"], labels[splits == "test"])]


def main(path: Path) -> None:
    torch.manual_seed(0)
    trained = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    with TemporaryDirectory() as run:
        rows = [
            [name, *(f"{score:.1f}" for score in scores(weights, path, Path(run)))]
            for name, weights in {"ImageNet": trained, "untrained": resnet18().state_dict()}.items()
        ]
    print_table(["Encoder", "MLP", "Linear", "scikit-learn"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
