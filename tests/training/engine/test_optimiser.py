from copy import deepcopy

import pytest
import torch
from torch import nn

from objectplay.training.backbones.resnet import crop_kernels, make_resnet18, whole_state
from objectplay.training.engine import muon
from objectplay.training.engine.optimiser import Optimiser, learning_rate
from objectplay.training.hardware import Hardware
from tests.support import small

CPU = Hardware(torch.device("cpu"), torch.float32)


def test_the_schedule_warms_up_then_follows_a_cosine():
    rates = [learning_rate(step, 110, 2.0, 1 / 11) for step in range(110)]
    assert [rates[0], rates[9], rates[10], rates[60]] == pytest.approx([0.2, 2, 2, 1])
    assert 0 < rates[-1] < 0.001 and learning_rate(0, 1, 2.0, 0.05) == 2


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_the_steps_are_those_of_torchs_own_optimisers(name):
    """torch's Muon takes only matrices, and works in bf16. A convolution over the whole image is one."""
    torch.manual_seed(0)
    ours, theirs, images = nn.Conv2d(4, 6, 3), nn.Linear(36, 6), torch.randn(3, 16, 4, 3, 3)
    theirs.load_state_dict({"weight": ours.weight.flatten(1), "bias": ours.bias})
    before = theirs.weight.detach().clone()
    optimiser = Optimiser(ours, small(f"train.optimiser={name}", "train.weight_decay=0.5").train, CPU)
    parts = [
        torch.optim.AdamW([theirs.bias], 0.05, weight_decay=0),
        torch.optim.AdamW([theirs.weight], 0.05, weight_decay=0.5),
    ]
    if name == "muon":
        parts[1] = torch.optim.Muon(
            [theirs.weight], 0.05, 0.5, 0.9, ns_steps=muon.ITERATIONS, adjust_lr_fn="match_rms_adamw"
        )
    for batch in images:
        optimiser.zero_grad()
        optimiser.backward(ours(batch).sin().sum())
        optimiser.step(torch.tensor(0.05))
        theirs.zero_grad()
        theirs(batch.flatten(1)).sin().sum().backward()
        for part in parts:
            part.step()
    assert (ours.weight.flatten(1) - theirs.weight).norm() < 0.03 * (theirs.weight - before).norm()
    torch.testing.assert_close(ours.bias, theirs.bias, atol=1e-3, rtol=0)


def test_in_fp16_muon_unscales_and_skips_a_step_that_overflows():
    torch.manual_seed(0)
    scaled, inputs = nn.Linear(8, 4), torch.randn(5, 8)
    plain, settings = deepcopy(scaled), small("recipe=tuned").train
    for network, precision, factors in (
        (scaled, torch.float16, [1, torch.inf, 1]),
        (plain, torch.float32, [1, 1]),
    ):
        optimiser = Optimiser(network, settings, Hardware(torch.device("cpu"), precision))
        for factor in factors:
            optimiser.zero_grad()
            optimiser.backward(network(inputs).sin().sum() * factor)
            optimiser.step(torch.tensor(0.05))
    torch.testing.assert_close(scaled.state_dict(), plain.state_dict())


@pytest.mark.parametrize(("size", "millions"), [(16, 2), (32, 4), (64, 11)])
def test_training_the_cropped_kernels_is_training_the_whole_network(size, millions):
    torch.manual_seed(0)
    whole, images = make_resnet18().double(), torch.randn(4, 3, size, size, dtype=torch.float64)
    live = deepcopy(whole).float()
    crop_kernels(live, size)
    for network in (whole, live.double().train()):
        network(images).pow(3).mean().backward()
        torch.optim.SGD(network.parameters(), 0.1).step()
    assert sum(weights.numel() for weights in live.parameters()) // 10**6 == millions
    torch.testing.assert_close(whole_state(live), whole.state_dict(), check_dtype=False, atol=1e-5, rtol=1e-4)
