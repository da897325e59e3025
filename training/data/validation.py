"""Which samples are trained on, and which training objects `validate` holds out."""

import re
from collections import defaultdict

from objectplay.core.errors import UserError
from objectplay.training.data.shards import Samples, Shards
from objectplay.training.data.subset import take_subset
from objectplay.training.settings import Subset


def validation_objects(samples: Samples) -> set[str]:
    """The last ninth of each class's objects, and at least one, as long as one is left to train on."""
    by_class = defaultdict(set)
    for class_name, name in zip(samples["class"], samples["object"], strict=True):
        by_class[class_name].add(name)
    held_out: set[str] = set()
    for objects in by_class.values():
        in_order = sorted(objects, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))
        held_out.update(in_order[-max(1, len(objects) // 9) :] if len(objects) > 1 else [])
    return held_out


def training_samples(
    shards: Shards, subset: Subset, seed: int, *, validate: bool
) -> tuple[Samples, set[str]]:
    """The samples to train on, and the training objects that are held out."""
    samples = shards.samples("train")
    held_out = validation_objects(samples) if validate else set()
    if validate and not held_out:
        raise UserError("validate: no class has two training objects, so none can be held out.")
    if held_out:
        samples = samples.where("object", set(samples.names("object")) - held_out)
    samples = take_subset(samples, subset, seed) if len(samples) else samples
    if len(samples) < 2:
        raise UserError(f"{shards.folder} has {len(samples)} training images. Training needs at least two.")
    return samples, held_out
