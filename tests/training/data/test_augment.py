from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as tv

from objectplay.training.backbones.architecture import IMAGENET_MEAN, IMAGENET_STD
from objectplay.training.data import augment
from objectplay.training.hardware import Hardware
from objectplay.training.settings import Augment

ADJUST = [tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation, tv.adjust_hue]


def augmenter(settings):
    return augment.Augmenter(
        Hardware(torch.device("cpu"), torch.float32), settings, IMAGENET_MEAN, IMAGENET_STD
    )


def by_torchvision(image, draws, n):
    size, padding = image.shape[-1], round(image.shape[-1] * 25 / 224)
    image = image / 255
    for kind in draws.order[n]:
        image = ADJUST[kind](image, float(draws.factors[n, kind]))
    if draws.gray[n]:
        image = tv.rgb_to_grayscale(image, 3)
    image = tv.crop(tv.pad(image, [padding]), *(padding + draws.shift[n]).tolist(), size, size)
    return tv.normalize(tv.hflip(image) if draws.flip[n] else image, IMAGENET_MEAN, IMAGENET_STD)


@pytest.mark.parametrize("transform", [augment.transform, augment.transform_in_two_passes])
@pytest.mark.parametrize(("size", "count"), [(32, 400), (224, 9)])
def test_each_view_equals_torchvisions_with_the_same_parameters(monkeypatch, transform, size, count):
    monkeypatch.setattr(augment, "transform", transform)
    images = torch.randint(256, (count, 3, size, size), dtype=torch.uint8, generator=torch.manual_seed(0))
    images[:, :, :4] = images[:, :1, :4]  # grays have no hue
    images[:, 1, 4:8] = images[:, 2, 4:8]  # nor has this a side of red
    images[:, :, 8] = 0
    draws = augment.draw(np.random.default_rng(0), count, size, Augment())
    ours = augmenter(Augment())(images, draws)
    theirs = torch.stack([by_torchvision(image, draws, n) for n, image in enumerate(images)])
    assert (ours - theirs).abs().max() < 1e-3


def test_each_view_draws_its_own_parameters_at_the_papers_rates():
    draws = augment.draw(np.random.default_rng(0), 20_000, 224, Augment())
    jittered = draws.factors[draws.factors[:, 3] != 0]
    assert [len(jittered) / 20_000, draws.gray.mean(), draws.flip.mean()] == pytest.approx(
        [0.8, 0.2, 0.5], abs=0.01
    )
    assert jittered.min(0) == pytest.approx([0.2, 0.2, 0.2, -0.2], abs=0.01)
    assert jittered.max(0) == pytest.approx([1.8, 1.8, 1.8, 0.2], abs=0.01)
    assert len(np.unique(jittered)) == jittered.size and len(np.unique(draws.order, axis=0)) == 24
    assert (draws.shift.min(), draws.shift.max()) == (-25, 25)


@pytest.mark.parametrize("transform", [augment.transform, augment.transform_in_two_passes])
def test_the_resized_crop_is_torchvisions_and_comes_first(monkeypatch, transform):
    """At the window's edge ours reads the pixels beyond it, so the image is the same there."""
    monkeypatch.setattr(augment, "transform", transform)
    inside = torch.randint(256, (3, 20, 16), generator=torch.manual_seed(0)).float()
    image = torch.nn.functional.pad(inside, (3, 13, 10, 2), mode="replicate")
    settings = Augment(crop=0.5)
    draws = augment.draw(np.random.default_rng(0), 8, 32, settings)
    draws = replace(draws, window=np.float32([[(3 + 8) / 16 - 1, (10 + 10) / 16 - 1, 16 / 32, 20 / 32]] * 8))
    ours = augmenter(settings)(image.byte().expand(8, -1, -1, -1), draws)
    cropped = tv.resized_crop(image, 10, 3, 20, 16, [32, 32])
    assert (ours - torch.stack([by_torchvision(cropped, draws, n) for n in range(8)])).abs().max() < 1e-3


def test_windows_lie_within_the_image_and_within_their_limits():
    window = augment.draw(np.random.default_rng(0), 20_000, 32, Augment(crop=0.6, stretch=0.25)).window
    area, aspect = window[:, 2] * window[:, 3], window[:, 2] / window[:, 3]
    assert (abs(window[:, :2]) + window[:, 2:]).max() == pytest.approx(1)
    assert [area.min(), area.max(), aspect.min(), aspect.max()] == pytest.approx(
        [0.4, 1, 0.8, 1.25], abs=0.01
    )


@pytest.mark.parametrize("only", [None, "jitter", "grayscale", "crop", "stretch", "shift", "flip"])
def test_zero_turns_each_augmentation_off(only):
    keys = dict.fromkeys(["jitter", "grayscale", "crop", "stretch", "shift", "flip"], 0)
    made = augmenter(Augment(**keys | ({only: 0.4} if only else {})))
    images = torch.randint(256, (20, 3, 32, 32), dtype=torch.uint8, generator=torch.manual_seed(0))
    views = made(images, made.draw(np.random.default_rng(0), 20, 32))
    assert torch.allclose(views, made.plain(images), atol=1e-3) == (only is None)
