"""Which of a run's settings had any effect, so that a label names no other."""

from typing import Any

from objectplay.training.settings import METHODS, RESNET18, Pretraining

# The keys, or their starts, that a report gives first.
SUMMARISED = ("recipe", "train.method", "pairs.", "subset.", "model.", "epochs", "image_size", "train.seed")
_STRENGTHS = ("brightness", "contrast", "saturation", "hue")
_WITHOUT_TRAINING = (
    "epochs",
    "image_size",
    "model.",
    "subset.",
    "augment.",
    "pairs.fps",
    "train.seed",
    "train.zero_init",
)


def flat(blocks: dict[str, Any]) -> dict[str, Any]:
    """By dotted keys, as params.yaml and -S have them."""
    return {
        f"{name}.{key}" if key else name: value
        for name, block in blocks.items()
        for key, value in (block.items() if isinstance(block, dict) else [("", block)])
    }


def used_settings(settings: Pretraining) -> dict[str, Any]:
    settings = settings.canonical()
    pairs, train, from_scratch = settings.pairs, settings.train, settings.model.weights == "none"
    of_methods = {key for entry in METHODS.values() for key in entry.own_keys}
    unused = {f"train.{key}" for key in of_methods - set(METHODS[train.method].own_keys)}
    conditions = {
        "pairs.positive": not train.supervised,
        "pairs.gap": pairs.positive == "transform",
        "pairs.mode": (pairs.gap_steps or 0) > 1,  # at one step, fixed and range are the same
        "subset.seed": (settings.subset.objects_per_class, settings.subset.videos_per_object)
        != ("all", "all"),
        "train.false_negatives": pairs.positive != "self",
        "train.images_per_object": bool(train.images_per_object),
        "augment.rotate": bool(settings.augment.rotate),
        "augment.paste": bool(settings.augment.paste),
        "train.start_images": bool(train.start_images),
        "train.distil": not from_scratch,
        "train.zero_init": from_scratch and settings.model.backbone == RESNET18,
        **{f"train.head_{part}": not train.supervised for part in ("layers", "width", "outputs", "norm")},
        **{f"augment.{name}": settings.augment.jitter > 0 for name in _STRENGTHS},
    }
    unused |= {key for key, is_used in conditions.items() if not is_used}
    values = flat(settings.model_dump(exclude={"validation"}))
    # An untrained run's subset, rate and augmentations still decide how it is scored.
    return {
        k: v
        for k, v in values.items()
        if k not in unused and (settings.epochs or k.startswith(_WITHOUT_TRAINING))
    }


def short_name(key: str) -> str:
    """Without its block, unless the rest would not tell."""
    return key if key in ("subset.seed", "evaluate.seed") else key.rpartition(".")[2]


def describe(values: dict[str, Any]) -> str:
    """Such as `gap 2, mode fixed`."""

    def text(value: Any) -> str:
        if isinstance(value, list | tuple):
            return " + ".join(map(str, value))
        return (
            f"{value:.4g}"
            if isinstance(value, float)
            else str(value).lower()
            if isinstance(value, bool)
            else str(value)
        )

    return ", ".join(f"{short_name(key)} {text(value)}" for key, value in values.items())
