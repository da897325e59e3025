"""Training on less: so many objects a class, videos an object, or only some kinds of motion."""

from collections import defaultdict

import numpy as np

from objectplay.core.errors import UserError
from objectplay.core.files import digest
from objectplay.training.data.shards import Samples
from objectplay.training.settings import Subset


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
