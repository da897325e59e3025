import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as tv

from objectplay.training.data import augment
from objectplay.training.hardware import Hardware

ADJUST = [tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation, tv.adjust_hue]


def by_torchvision(image, draws, n):
    size, padding = image.shape[-1], round(image.shape[-1] * 25 / 224)
    image = image / 255
    for kind in draws.order[n]:
        image = ADJUST[kind](image, float(draws.factors[n, kind]))
    if draws.gray[n]:
        image = tv.rgb_to_grayscale(image, 3)
    image = tv.crop(tv.pad(image, [padding]), *(padding + draws.shift[n]).tolist(), size, size)
    return tv.normalize(tv.hflip(image) if draws.flip[n] else image, augment.MEAN, augment.STD)


@pytest.mark.parametrize("transform", [augment.transform, augment.transform_in_two_passes])
@pytest.mark.parametrize(("size", "count"), [(32, 400), (224, 9)])
def test_each_view_equals_torchvisions_with_the_same_parameters(monkeypatch, transform, size, count):
    monkeypatch.setattr(augment, "transform", transform)
    images = torch.randint(256, (count, 3, size, size), dtype=torch.uint8, generator=torch.manual_seed(0))
    images[:, :, :4] = images[:, :1, :4]  # grays have no hue
    images[:, 1, 4:8] = images[:, 2, 4:8]  # nor has this a side of red
    images[:, :, 8] = 0
    draws = augment.draw(np.random.default_rng(0), count, size)
    ours = augment.Augmenter(Hardware(torch.device("cpu"), torch.float32))(images, draws)
    theirs = torch.stack([by_torchvision(image, draws, n) for n, image in enumerate(images)])
    assert (ours - theirs).abs().max() < 1e-3


def test_each_view_draws_its_own_parameters_at_the_papers_rates():
    draws = augment.draw(np.random.default_rng(0), 20_000, 224)
    jittered = draws.factors[draws.factors[:, 3] != 0]
    assert [len(jittered) / 20_000, draws.gray.mean(), draws.flip.mean()] == pytest.approx(
        [0.8, 0.2, 0.5], abs=0.01
    )
    assert jittered.min(0) == pytest.approx([0.2, 0.2, 0.2, -0.2], abs=0.01)
    assert jittered.max(0) == pytest.approx([1.8, 1.8, 1.8, 0.2], abs=0.01)
    assert len(np.unique(jittered)) == jittered.size and len(np.unique(draws.order, axis=0)) == 24
    assert (draws.shift.min(), draws.shift.max()) == (-25, 25)
