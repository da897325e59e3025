"""A GPU's path without a GPU: the real training step on torch's `meta` device."""

import sys

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from objectplay.training import hardware
from objectplay.training.data import augment
from objectplay.training.hardware import Hardware
from tests.support import trainer_on

aten = torch.ops.aten
FUSED = {aten._fused_sgd_, aten._fused_adamw_}
META = Hardware(torch.device("meta"), torch.float32)


class Watch(TorchDispatchMode):
    """Notes the operations that would mix devices, and those that would make the host wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.seen, self.mixed, self.waits = set(), [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_device = any(tensor.is_meta for tensor in tensors)
        if on_device:
            self.seen.add(operation.overloadpacket)
            if any(tensor.is_cpu and tensor.dim() for tensor in tensors):  # a GPU takes the host's scalars
                self.mixed.append(operation)
        if operation is aten._to_copy.default and "device" in kwargs:
            if on_device and kwargs["device"].type == "cpu":
                self.waits.append(operation)
                return torch.ones(args[0].shape, dtype=args[0].dtype)
            if not on_device and kwargs["device"].type == "meta" and not kwargs.get("non_blocking"):
                self.waits.append(operation)
        if on_device and operation is aten._local_scalar_dense.default:
            self.waits.append(operation)
            return 1
        if operation.overloadpacket in FUSED:  # they have no meta kernel, and return nothing
            return None
        return operation(*args, **kwargs)  # one whose result's shape depends on values fails here


@pytest.mark.parametrize(
    ("change", "transform", "free"),
    [
        ("train.method=simclr", augment.transform, 1 << 30),
        ("train.false_negatives=ignore", augment.transform_in_two_passes, 0),
        ("train.method=byol recipe=tuned", augment.transform_in_two_passes, 1 << 30),
        ("train.method=vicreg model.weights={run}", augment.transform, 1 << 30),
        ("model.backbone=test_vit recipe=tuned", augment.transform, 1 << 30),
        (
            "train.method=cosine_softmax augment.paste=0.5 train.images_per_object=2",
            augment.transform,
            1 << 30,
        ),
        ("train.method=supervised", augment.transform, 20 * 3 * 32**2),
    ],
)
def test_no_operation_mixes_devices_and_the_host_waits_once_an_epoch(
    shards, run, monkeypatch, change, transform, free
):
    monkeypatch.setattr(sys.modules["torch.optim.sgd"], "_device_dtype_check_for_fused", lambda weights: None)
    monkeypatch.setattr(augment, "transform", transform)
    monkeypatch.setattr(hardware, "CPU_CACHE_BYTES", free)
    trainer = trainer_on(shards, *change.format(run=run).split(), "train.batch_size=30", hardware=META)
    waits_by_step = []
    with Watch() as watch:
        trainer.epoch(0, lambda: waits_by_step.append(len(watch.waits)))
    assert {aten.gather, aten.copysign_, aten.convolution_backward} <= watch.seen and FUSED & watch.seen
    assert (watch.mixed, waits_by_step, len(watch.waits)) == ([], [0, 0], 1)


def test_the_watch_sees_both_faults():
    values = torch.zeros(2, device="meta")
    with Watch() as watch:
        values.sum().item()
        torch.ones(2).to("meta")
        values[torch.tensor([0])]
    assert (len(watch.waits), len(watch.mixed)) == (2, 1)
