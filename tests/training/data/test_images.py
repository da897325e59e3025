import numpy as np
import pytest
import torch

from objectplay.training.data.images import Images
from objectplay.training.hardware import Hardware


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
