import pytest
import torch
from torchvision.models import resnet18

from objectplay.training.backbones.resnet import make_resnet18


@pytest.mark.parametrize("size", [16, 32, 48, 64])
def test_the_encoder_is_torchvisions_in_outputs_and_gradients(size):
    torch.manual_seed(0)
    ours, theirs = make_resnet18().double(), resnet18().double()
    theirs.fc = torch.nn.Identity()
    theirs.load_state_dict(ours.state_dict())
    images = torch.randn(4, 3, size, size, dtype=torch.float64)
    outputs = [network(images) for network in (ours, theirs)]
    for output in outputs:
        output.pow(3).sum().backward()
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*([w.grad for w in network.parameters()] for network in (ours, theirs)))
