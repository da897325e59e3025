import numpy as np
import pytest
import torch
from torchvision.models import resnet18

from objectplay.training.data.images import Images
from objectplay.training.hardware import Hardware
from objectplay.training.model import make_encoder


@pytest.mark.parametrize("size", [16, 32, 48, 64])
def test_the_encoder_is_torchvisions_in_outputs_and_gradients(size):
    torch.manual_seed(0)
    ours, theirs = make_encoder().double(), resnet18().double()
    theirs.fc = torch.nn.Identity()
    theirs.load_state_dict(ours.state_dict())
    images = torch.randn(4, 3, size, size, dtype=torch.float64)
    outputs = [network(images) for network in (ours, theirs)]
    for output in outputs:
        output.pow(3).sum().backward()
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*([w.grad for w in network.parameters()] for network in (ours, theirs)))


@pytest.mark.parametrize("keep", [0, 7, 20])
def test_images_are_right_however_many_are_kept(keep):
    random = np.random.default_rng(0)
    pixels, reads = random.integers(256, size=(20, 8, 8, 3), dtype=np.uint8), []
    images = Images(
        lambda n: reads.append(n) or pixels[n],
        8,
        Hardware(torch.device("cpu"), torch.float32),
        batch=6,
        keep=keep,
    )
    wanted = random.integers(20, size=(30, 6))
    assert np.array_equal(torch.stack(list(images.batches(wanted))).permute(0, 1, 3, 4, 2), pixels[wanted])
    assert [reads.count(number) for number in range(keep)] == [1] * keep
