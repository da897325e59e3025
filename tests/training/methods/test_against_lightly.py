"""Each method's loss and gradients, against lightly's."""

import os

import pytest
import torch
from torch import nn

from objectplay.training.methods import make_method
from objectplay.training.methods.method import Widths
from tests.support import small

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # or importing it asks a server


def method_of(*changes):
    torch.manual_seed(0)
    return make_method(nn.Linear(12, 20), small("recipe=tuned", *changes).train, Widths(20, 3)).double()


def assert_same(method, ours, theirs):
    trained = [weights for weights in method.parameters() if weights.requires_grad]
    torch.testing.assert_close(ours.double(), theirs, atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, trained) for loss in (ours, theirs)), atol=1e-5, rtol=1e-4
    )


@pytest.fixture
def views():
    return torch.randn(32, 12, dtype=torch.float64, generator=torch.manual_seed(1))


def test_simclr(views):
    from lightly.loss import NTXentLoss

    method = method_of("train.temperature=0.3")
    outputs = method(views)
    assert_same(method, method.loss(method(views), None).value, NTXentLoss(0.3)(outputs[0::2], outputs[1::2]))


def test_vicreg(views):
    from lightly.loss import VICRegLoss

    method = method_of(
        "train.method=vicreg", "train.invariance=20", "train.variance=30", "train.covariance=2"
    )
    outputs = method(views)
    assert_same(
        method, method.loss(method(views), None).value, VICRegLoss(20, 30, 2)(outputs[0::2], outputs[1::2])
    )


def test_byol_and_its_target_network(views):
    """lightly's loss is the negative cosine, and the paper's is 2 + 2 × that."""
    from copy import deepcopy

    from lightly.loss import NegativeCosineSimilarity
    from lightly.models.utils import update_momentum

    method = method_of("train.method=byol", "train.target_momentum=0.8")
    online = nn.Sequential(method.encoder, method.head)
    target = deepcopy(online)
    with torch.no_grad():
        for weights in online.parameters():
            weights += 0.3 * torch.randn_like(weights)
    method.after_step()
    update_momentum(online, target, 0.8)
    predicted, projected, cosine = (
        method.predictor(online(views)),
        target(views).detach(),
        NegativeCosineSimilarity(),
    )
    theirs = 2 + cosine(predicted[0::2], projected[1::2]) + cosine(predicted[1::2], projected[0::2])
    assert_same(method, method.loss(method(views), None).value, theirs)
