"""Masks in the shards, from the tracker and from the user, and what training does with them."""

from pathlib import Path

import cv2
import numpy as np
import torch
import webdataset

from objectplay.training.data import augment
from objectplay.training.data.images import shard_reader
from objectplay.training.data.shards import Shards
from objectplay.training.hardware import Hardware
from objectplay.training.settings import Augment
from tests.scenes import write_scene
from tests.support import cli, pixels_of, read_samples


def overlap_with_red(sample):
    mask = cv2.imdecode(np.frombuffer(sample["mask.png"], np.uint8), cv2.IMREAD_GRAYSCALE) > 127
    pixels = pixels_of(sample).astype(int)
    red = pixels[..., 2] - pixels[..., 1] > 95
    return (mask & red).sum() / (mask | red).sum()


def test_the_trackers_mask_lies_on_the_object_and_other_readers_work_as_before(model):
    write_scene(Path("videos/a.mp4"))
    cli("build", "videos", "--boxes", "auto", "--out", "shards", S=["crops.rates=[1, 2]"])
    assert min(map(overlap_with_red, read_samples(Path("shards/1fps")))) > 0.93
    between = read_samples(Path("shards/2fps"))[1]  # not a frame that is tracked
    assert cv2.imdecode(np.frombuffer(between["mask.png"], np.uint8), 0).min() == 255
    stream = webdataset.WebDataset(["shards/1fps/train-000000.tar"], shardshuffle=False).decode("rgb8")
    assert [image.shape for image, _ in stream.to_tuple("jpg", "cls")] == [(64, 64, 3)] * 5


def test_a_users_mask_keeps_its_hole_and_cuts_the_object_out_for_pasting():
    for name in ("ring", "ring_masks"):
        Path("videos", name).mkdir(parents=True)
    for frame in range(2):
        mask = cv2.circle(np.zeros((240, 320), np.uint8), (200 + frame, 100), 50, 255, 30)
        cv2.imwrite(f"videos/ring_masks/{frame}.png", mask)
        cv2.imwrite(
            f"videos/ring/{frame}.png", np.where(mask[..., None], (0, 0, 255), (0, 255, 0)).astype(np.uint8)
        )
    cli("build", "videos", "--boxes", "masks", "--frame-rate", 1, "--out", "shards")
    assert min(map(overlap_with_red, read_samples(Path("shards/1fps")))) > 0.88

    image = shard_reader(Shards(Path("shards"), 1).samples("train"), 64, masks=True)(0)
    images = torch.from_numpy(image).permute(2, 0, 1).expand(200, -1, -1, -1)

    def shares(paste):
        """Of each view's pixels: the object's red, and the green that it was filmed on."""
        settings = Augment(jitter=0, grayscale=0, shift=0, rotate=30, paste=paste)
        augmenter = augment.Augmenter(
            Hardware(torch.device("cpu"), torch.float32), settings, [0] * 3, [1] * 3
        )
        views = augmenter(images, augmenter.draw(np.random.default_rng(0), 200, 64))
        return [
            ((views - torch.eye(3)[c, :, None, None]).norm(dim=1) < 0.1).float().mean((1, 2)) for c in (0, 1)
        ]

    (red, green), (pasted_red, pasted_green) = shares(0), shares(1)
    assert green.min() > 0.15 and pasted_green.mean() < 0.005
    assert 0.01 < pasted_red.min() < 0.05 and pasted_red.max() > 0.8 * red.mean()
