"""`init --videos`: a profile for telling a folder's objects apart, and what the folder was taken for."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from objectplay.core.console import say
from objectplay.core.errors import UserError, refuse_if_any
from objectplay.core.locations import Location, listed
from objectplay.params import FILE, packaged, resolve
from objectplay.pipeline.media.frame_folder import frame_names
from objectplay.pipeline.sources.layout import numbered_layout
from objectplay.pipeline.sources.listing import list_objects
from objectplay.pipeline.sources.video_folder import VideoFolder, stem

PROFILE = "mine"
MAX_LISTED = 40


def profile_for(videos: Location, workspace: Path, given: dict[str, Any]) -> dict[str, Any]:
    """The changes to params.yaml, those that were `given` last. A folder that cannot serve is refused."""
    if not (root := listed(videos)).is_dir():
        raise UserError(f"{videos}: no such folder. Give the folder that holds your objects' videos.")
    if isinstance(videos, Path) and workspace.resolve().is_relative_to(videos.resolve()):
        raise UserError(
            f"{workspace} lies in {videos}, where its pictures would count as objects. Make it elsewhere."
        )
    profile = {
        "task": "objects",
        "videos": str(videos.absolute() if isinstance(videos, Path) else videos),
        "boxes": "auto",
        "exclude": [],
        "image_size": "recipe",
        "epochs": "recipe",
    }
    changes = {"profile": PROFILE, f"profiles.{PROFILE}": profile, "crops.rates": [3], "pairs.fps": 3} | given
    folder = VideoFolder(root, resolve(packaged(FILE.name), changes, "-S").data.layout, "objects")
    if not folder.layout and (layout := numbered_layout(map(stem, folder.names))):
        folder.layout = changes["layout"] = layout
        say(f'The names look like CLASS_NUMBER_TAKE, so the profile gets the layout "{layout}".')
    problems: list[str] = []
    found = list_objects(resolve(packaged(FILE.name), changes, "-S").data, folder, problems).annotations
    refuse_if_any(
        problems, "To give init a layout, add -S 'layout=\"{object}\"'." * ("layout" in "".join(problems))
    )

    contents = defaultdict[str, Counter[str]](Counter)
    for one in found:
        path = root / one.video
        contents[one.object].update({"photograph": len(frame_names(path))} if path.is_dir() else {"video": 1})
    if len(contents) < 2:
        raise UserError(
            f"{videos} shows one object, and there must be two or more to tell apart. Give each a folder."
        )
    for name in sorted(contents)[:MAX_LISTED]:
        say(f"  {name}: " + ", ".join(f"{n:,} {kind}{'s' * (n != 1)}" for kind, n in contents[name].items()))
    if len(contents) > MAX_LISTED:
        say(f"  and {len(contents) - MAX_LISTED:,} more")
    return changes
