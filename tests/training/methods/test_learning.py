"""What the training loop feeds the network, and that the network learns from it."""

import math

import numpy as np
import pytest
import torch

from objectplay.training.engine.trainer import spread
from tests.clips import PANEL, make_clip, number_in
from tests.support import build, trainer_on

pytestmark = pytest.mark.usefixtures("one_thread")


def test_the_two_views_of_a_pair_are_frames_at_the_gap(tmp_path):
    make_clip(tmp_path / "videos/a.mp4", 80, fps=10)
    shards = build(tmp_path, [("a.mp4", "toy", 1, frame, *PANEL) for frame in (0, 79)])
    trainer, fed = trainer_on(shards, "image_size=64", "pairs.gap=2", "pairs.mode=fixed"), []
    trainer.augmenter.apply = lambda images, *draws: fed.extend(images.permute(0, 2, 3, 1).numpy())
    trainer.backward = lambda views, labels: 0
    trainer.epoch(0, lambda: None)
    anchors, positives = np.reshape([number_in(image) for image in fed], (-1, 2)).T
    assert sorted(anchors) == list(range(0, 80, 10)) and set(abs(positives - anchors)) == {20}


def test_the_weights_move_at_the_rate_of_a_warm_up_and_then_a_cosine(shards):
    changes = ["epochs=3", "train.lr=0.5", "train.warmup=0.25", "train.momentum=1e-9", "train.weight_decay=0"]
    trainer, places = trainer_on(shards, *changes), [0.0]
    bias = trainer.method.head[-1].bias.detach().zero_()

    def unit_gradient(views, labels):
        trainer.method.head[-1].bias.grad = -torch.ones_like(bias)
        return 0

    trainer.backward = unit_gradient
    for epoch in range(3):
        trainer.epoch(epoch, lambda: places.append(bias[0].item()))
    cosine = [0.25 * (1 + math.cos(math.pi * step / 9)) for step in range(9)]
    assert np.diff(places) == pytest.approx([0.5 / 3, 1 / 3, 0.5, *cosine], abs=1e-5)


@pytest.mark.parametrize(("method", "most"), [("simclr", 2.9), ("byol", 1.1), ("vicreg", 21.2)])
def test_each_method_learns_by_the_tuned_recipe_and_does_not_collapse(shards, method, most):
    """Without updates the losses stay at 4.5, 2.0 and 22.6. With them they reach 2.5, 0.9 and 20.8."""
    changes = ["epochs=4", "pairs.fps=3", "train.batch_size=26", "augment.hue=0", "augment.grayscale=0"]
    trainer = trainer_on(shards, *changes, "recipe=tuned", f"train.method={method}")
    history = [trainer.epoch(epoch, lambda: None) for epoch in range(4)]
    assert history[-1].loss < most and trainer.method.encoder.conv1.weight.grad.any()
    assert np.mean([epoch.accuracy for epoch in history[1:]]) > 200 / 51  # a view has 51 others to pick from
    with torch.no_grad():
        images = trainer.augmenter.plain(next(trainer.images.batches([np.arange(0, 156, 5)])))
        assert spread(trainer.method.encoder.eval()(images)) > 0.3


@pytest.mark.parametrize("method", ["byol", "vicreg"])
def test_a_trainers_state_is_all_that_the_next_epoch_depends_on(shards, method):
    first, second = (trainer_on(shards, "epochs=2", "recipe=tuned", f"train.method={method}") for _ in "ab")
    first.epoch(0, lambda: None)
    for name, tensor in second.state().items():
        tensor.copy_(first.state()[name])
    assert first.epoch(1, lambda: None)[:3] == second.epoch(1, lambda: None)[:3]
    assert all(torch.equal(tensor, second.state()[name]) for name, tensor in first.state().items())


def test_simclr_learns_to_pick_out_its_partner(shards):
    trainer = trainer_on(shards, "epochs=8", "pairs.fps=3", "train.lr=0.02", "train.temperature=0.2")
    history = [trainer.epoch(epoch, lambda: None) for epoch in range(8)]
    assert history[-1].loss < history[0].loss - 0.4 and history[-1].spread > 0.3
    assert history[-1].accuracy > 200 / 31  # a view has 31 others to pick from
