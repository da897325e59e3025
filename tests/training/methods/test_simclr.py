import math

import pytest
import torch

from objectplay.training.engine.trainer import spread
from objectplay.training.methods.simclr import nt_xent


@pytest.mark.parametrize("groups", [None, [0, 0, 1, 1, 0, 0, 2, 2, 1, 1]])
def test_nt_xent_equals_its_definition(groups):
    views = torch.randn(10, 16, generator=torch.manual_seed(0))

    def score(i, k):
        return math.exp(float(views[i] @ views[k] / views[i].norm() / views[k].norm()) / 0.1)

    losses, hits = [], []
    for i in range(10):
        j = i + 1 if i % 2 == 0 else i - 1
        negatives = [
            score(i, k) for k in range(10) if k not in (i, j) and not (groups and groups[k] == groups[i])
        ]
        losses.append(-math.log(score(i, j) / (score(i, j) + sum(negatives))))
        hits.append(score(i, j) > max(negatives))
    loss, accuracy = nt_xent(views, 0.1, groups and torch.tensor(groups))
    assert [loss.item(), accuracy.item()] == pytest.approx([sum(losses) / 10, sum(hits) / 10], rel=1e-5)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_precision_at_a_low_temperature_stays_finite(half):
    views = (300 + torch.randn(64, 128, generator=torch.manual_seed(0))).to(half).requires_grad_()
    loss, _ = nt_xent(views, 0.05)
    loss.backward()
    assert loss.dtype == torch.float32 and loss.item() == pytest.approx(math.log(63), abs=0.01)
    assert views.grad.isfinite().all()


def test_spread_tells_collapse():
    assert spread(torch.ones(256, 128)) < 1e-4
    assert spread(torch.randn(256, 128, generator=torch.manual_seed(0))) > 0.99
