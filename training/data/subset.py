"""Which samples are trained on: those that `validate` does not hold out, and of those a subset."""

import re
from collections import Counter, defaultdict

import numpy as np

from objectplay.core.errors import UserError
from objectplay.core.files import digest
from objectplay.core.groups import connected
from objectplay.training.data.shards import Samples, Shards
from objectplay.training.settings import Subset


def validation_objects(samples: Samples) -> set[str]:
    """The last ninth of each class's objects, and at least one, as long as one is left to train on.

    Objects that share a video are held out together, as each is seen behind the other.
    """
    classes, contents = dict(zip(samples["object"], samples["class"], strict=True)), samples.video_contents()
    tracks = set(zip(samples["object"], samples["video"], strict=True))
    together = connected((name, contents.get(video, video)) for name, video in tracks)
    sizes, taken, held_out = Counter(classes.values()), Counter[str](), set[str]()
    for name in sorted(classes, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))[
        ::-1
    ]:
        more = Counter(classes[other] for other in together[name] - held_out)
        if taken[classes[name]] < max(1, sizes[classes[name]] // 9) and all(
            taken[c] + more[c] < sizes[c] for c in more
        ):
            taken += more
            held_out |= together[name]
    return held_out


def training_samples(
    shards: Shards, subset: Subset, seed: int, *, validate: bool
) -> tuple[Samples, set[str]]:
    """The samples to train on, and the training objects that are held out."""
    if validate and shards.task == "objects":
        raise UserError("validate: the task objects trains on every object, and holds out videos. Set false.")
    samples = shards.samples("train")
    held_out = validation_objects(samples) if validate else set()
    if validate and not held_out:
        raise UserError(
            "validate: no class has two training objects in separate videos, so none can be held out."
        )
    if held_out:
        samples = samples.where("object", set(samples.names("object")) - held_out)
    samples = take_subset(samples, subset, seed) if len(samples) else samples
    if len(samples) < 2:
        raise UserError(f"{shards.folder} has {len(samples)} training images. Training needs at least two.")
    return samples, held_out


def take_subset(samples: Samples, subset: Subset, train_seed: int) -> Samples:
    """Each object and video draws its own lot, so with one seed a smaller subset lies within a larger."""
    seed = train_seed if subset.seed == "train" else subset.seed
    if subset.motions != "all":
        known = list(filter(None, samples.names("motion")))
        for motion in sorted(set(subset.motions) - set(known)):
            remedy = f"They have {', '.join(known)}." if known else "Add a motion column to the box table."
            raise UserError(f"subset.motions: no training sample has the motion {motion}. {remedy}")
        samples = samples.where("motion", subset.motions)
    for key, owner, member in (
        ("objects_per_class", "class", "object"),
        ("videos_per_object", "object", "video"),
    ):
        if (count := getattr(subset, key)) == "all":
            continue
        pairs = list(zip(samples[owner], samples[member], strict=True))
        members = defaultdict(list)
        for pair in sorted(set(pairs), key=lambda pair: digest("subset", seed, pair[1])):
            members[pair[0]].append(pair)
        if count > (most := max(map(len, members.values()))):
            raise UserError(
                f"subset.{key} is {count}, but no {owner} has more than {most} to train on. "
                "Lower it, or set all."
            )
        kept = {pair for of_owner in members.values() for pair in of_owner[:count]}
        samples = samples.filter(np.array([pair in kept for pair in pairs]))
    return samples
