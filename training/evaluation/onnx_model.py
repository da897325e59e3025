"""An encoder as an ONNX model: prepared images in, features out."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn

from objectplay.core.errors import UserError
from objectplay.recognition.recogniser import open_model

OPSET = 17
LEAST_COSINE = 0.999  # between torch's features and ONNX Runtime's


def export_onnx(network: nn.Module, size: int, out: Path) -> bool:
    """Write the network, which is on the CPU. Returns whether it also takes images of other shapes."""
    random = torch.Generator().manual_seed(0)
    square, oblong = (torch.randn(2, 3, size, width, generator=random) for width in (size, size * 4 // 3))
    with warnings.catch_warnings(action="ignore"):  # of tracing, whose result is checked below
        try:
            # By tracing, as torch's newer exporter needs onnxscript too.
            torch.onnx.export(
                network,
                (square[:1],),
                out,
                input_names=["images"],
                output_names=["features"],
                dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}, "features": {0: "batch"}},
                opset_version=OPSET,
                dynamo=False,
            )
        except RuntimeError as error:
            reason = " ".join(str(error).split())[:200]
            raise UserError(f"model.backbone cannot be written as ONNX ({reason}). Choose another.") from None
    if not _agrees(network, out, square):
        raise UserError("model.backbone gives other features in ONNX Runtime than in torch. Choose another.")
    return _agrees(network, out, oblong)


@torch.no_grad()
def _agrees(network: nn.Module, path: Path, images: torch.Tensor) -> bool:
    try:
        expected = network(images)
        (found,) = open_model(path).run(None, {"images": images.numpy()})
    except Exception:  # each model, and ONNX Runtime, has its own type for a shape that it cannot take
        return False
    return bool(torch.cosine_similarity(expected, torch.from_numpy(np.asarray(found))).min() > LEAST_COSINE)
