"""The tracking job: the model, its cache, and the review page."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from objectplay import revisions
from objectplay.core.cache import Cache, user_cache
from objectplay.core.console import say
from objectplay.core.errors import UserError, out_of_memory
from objectplay.core.parallel import Pool
from objectplay.params import Params
from objectplay.pipeline.manifest import Manifest
from objectplay.pipeline.stages import track as stage
from objectplay.pipeline.track import Track
from objectplay.pipeline.tracking.completion import complete
from objectplay.pipeline.tracking.follow import Followed
from objectplay.pipeline.tracking.page import write_page
from objectplay.workspace.outputs import Output

if TYPE_CHECKING:
    from objectplay.pipeline.tracking.model import Model

MAX_NAMED = 10


def open_model(name: str) -> "Model":
    if not (find_spec("torch") and find_spec("transformers")):
        raise UserError(
            "Tracking needs torch and transformers. Install objectplay with its track extra: "
            "pip install '.[track]' in its checkout, or add [track] to the wheel's path. "
            "With ./run, set OBJECTPLAY_EXTRAS=train,track. "
            "If each object fills its pictures, `boxes: whole` needs no tracking."
        )
    from objectplay.pipeline.tracking.model import Model
    from objectplay.training.hardware import choose_hardware

    hardware = choose_hardware()
    say(f"Loading {name} on the {hardware.name}.")
    return Model(name, hardware.device, hardware.precision)


@out_of_memory("Track with fewer --workers, or free the device of other work.")
def follow_all(params: Params, manifest: Manifest, pool: Pool) -> list[tuple[Track, Followed]]:
    """The model's work is kept in the user's cache, so that every command and workspace shares it."""
    cache = Cache(user_cache("tracks"), revisions.version("track", revisions.TRACKER_CODE))
    name = str(Path(manifest.tracker).absolute()) if manifest.tracker_weights else manifest.tracker
    followed = stage.follow_all(
        params.data.videos, manifest, partial(open_model, name), cache=cache, pool=pool
    )
    return list(zip(manifest.tracks, followed, strict=True))


def track(
    params: Params, manifest: Manifest, page: Path, output: Output, pool: Pool
) -> tuple[list[Track], str]:
    """Complete the manifest's tracks, and write the page for reviewing them.

    Also returns which videos need a look, for the caller to say last, where it is seen.
    """
    followed = follow_all(params, manifest, pool)
    cache = output.cache(f"strips-{params.profile}", revisions.version("track"))
    write_page(
        params.data.videos,
        manifest.videos,
        followed,
        page,
        cache=cache,
        pool=pool,
        unused_fixes=manifest.unused_fixes,
    )
    tracks = [complete(one, seen, manifest.videos[one.video]) for one, seen in followed]
    doubtful = {
        "Nothing was found in": {one.video for one in tracks if one.nothing_found},
        "Another thing may be the object in": {one.video for one, seen in followed if seen.candidates},
    }
    return tracks, _needing_a_look(doubtful, len(manifest.videos))


def _needing_a_look(by_reason: dict[str, set[str]], videos: int) -> str:
    count = len(set[str]().union(*by_reason.values()))
    lines = [f"{count:,} of {videos:,} videos need{'s' * (count == 1)} a look.\n"] * bool(count)
    for reason, names in by_reason.items():
        more = f" and {len(names) - MAX_NAMED:,} more" * (len(names) > MAX_NAMED)
        lines += [f"  {reason} {', '.join(sorted(names)[:MAX_NAMED])}{more}.\n"] * bool(names)
    return "".join(lines)
