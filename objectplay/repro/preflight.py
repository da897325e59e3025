"""What would make DVC fail late, or give a wrong result, checked before any work."""

import re
from importlib.util import find_spec
from pathlib import Path

from objectplay import stages
from objectplay.core.cache import unless_unchanged
from objectplay.core.errors import UserError, refuse_if_any
from objectplay.core.files import digest
from objectplay.core.locations import in_workspace
from objectplay.core.parallel import Pool
from objectplay.core.settings import parse_yaml
from objectplay.jobs import train
from objectplay.params import FILE, Params, packaged
from objectplay.stages import BOXES, BUILD, DIGESTS, LOCK, PIPELINE, RUN, SHARDS, STAMPS
from objectplay.training.run_record import weights_digest
from objectplay.training.settings import Model
from objectplay.workspace.init import name_folders


def is_outdated(path: Path) -> bool:
    """Whether a dvc.yaml or dvc.lock has 0.1.0's one shard stage, or 0.2.0's stamps/profile."""
    signs = r"objectplay stage shard\b(?!\s+--rate)|stamps/profile\b"
    return path.exists() and bool(re.search(signs, path.read_text("utf-8")))


def refuse_outdated_workspace() -> None:
    for path in filter(is_outdated, (PIPELINE, LOCK)):
        raise UserError(
            f"{path} is from an earlier objectplay. Run `objectplay upgrade` once. It keeps your values, "
            "comments, stages and finished results."
        )


def refuse_linked_outputs(*folders: Path) -> None:
    """DVC writes no output through a link that leaves the workspace."""
    for folder in (BUILD, SHARDS, DIGESTS, STAMPS, *SHARDS.glob("*fps"), *folders):
        for part in (*reversed(folder.parents), folder):
            if not part.resolve().is_relative_to(Path.cwd()):
                raise UserError(
                    f"{part} is a link to {part.resolve()}, outside the workspace, and DVC writes no output "
                    "there. Make it a folder. These may be links: the video folder (such as data/toybox), "
                    "box files, transfer data sets, .dvc/cache, and the whole workspace. To have the shards "
                    "on another disk, move the workspace there."
                )


def refuse_unwatchable_params(params: Params) -> None:
    """DVC knows none of our defaults, and would find a key missing only when it reaches the stage."""
    typed = parse_yaml(FILE, FILE)
    watched = (key for stage in packaged("dvcyaml")["stages"] for key in stages.declared(stage, "params"))
    keys = dict.fromkeys(stages.fill_in(key, params) for key in watched if "${key}" not in key)
    if not all(isinstance(name, str) for name in (typed.get("profile", ""), *typed.get("profiles", ()))):
        raise UserError(f"{FILE}: DVC needs a profile's name as text. Put it in quotes, in both places.")
    refuse_if_any(
        [f"{FILE} lacks {key}, which dvc.yaml watches." for key in keys if not _has(typed, key)],
        "`objectplay upgrade` adds the default.",
    )
    if not name_folders(typed["crops"]["rates"], params.crops.rates):
        raise UserError(
            f"{FILE}: DVC names a folder after each of crops.rates. Write it as {params.crops.rates}."
        )
    if params.pairs.fps not in params.crops.rates:
        raise UserError(f"{FILE}: pairs.fps is {params.pairs.fps}, which crops.rates must list.")


def refuse_unusable_model(params: Params) -> None:
    """Open any but the default model, once for each choice, as that takes seconds."""
    if params.weights_folder and params.weights_folder.resolve() == in_workspace(RUN).resolve():
        raise UserError(f"model.weights: DVC replaces {RUN} with the new run. Start from a copy of it.")
    if params.model != Model() and find_spec("torch"):
        choice = digest(dict(params.model), params.data.image_size, weights_digest(params.weights_folder))
        calls = {choice: (params,)}
        unless_unchanged("models", lambda one: bool(train.load_backbone(one)), calls, {choice: 1}, Pool(1))


def refuse_unusable_gap(params: Params) -> None:
    """Before decoding, which may take hours."""
    import numpy as np

    from objectplay.pipeline.stages import tables
    from objectplay.training.data.pairing import find_partners

    pairs = params.pretraining.canonical().pairs
    if pairs.gap == "any":
        return
    table, _ = tables.load(BUILD / BOXES)
    rows = table.filter((table["rate"].to_numpy() == pairs.fps) & (table["split"].to_numpy() == "train"))
    if len(rows):
        tracks = np.unique(rows["key_stem"].to_numpy(), return_inverse=True)[1]
        find_partners(tracks, rows["step"].to_numpy(), pairs)


def _has(node: object, key: str) -> bool:
    first, _, rest = key.partition(".")
    return isinstance(node, dict) and first in node and (not rest or _has(node[first], rest))
