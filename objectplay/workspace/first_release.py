"""Finding the crops and checkpoints of objectplay 0.1, wherever today's code would give the same."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from objectplay import revisions
from objectplay.core.files import digest
from objectplay.pipeline.settings import Crops
from objectplay.stages import STAGES
from objectplay.workspace.outputs import Output

if TYPE_CHECKING:
    from objectplay.pipeline.stages.crop_files import VideoCrops
    from objectplay.pipeline.video import VideoInfo

# That release knew a stage's code by a digest of its text. With each, the revision that it agrees with.
RELEASED = {
    "pretrain": ("14bb45222cc20f608ed28bb73a92bbb2", 1),
    "extract": ("80ec40d5ca139f2738964957ff3b8440", 2),  # for the videos that `find_crops` accepts
}
_NEWER_FIELDS = ("content", "stream", "orientation", "colours_mapped", "interlaced")


def agreeing_code(stage: str) -> str | None:
    """That release's digest of the stage, if its results are still today's."""
    code, revision = RELEASED[stage]
    return code if revision == STAGES[stage].revision else None


def adopt_cache(output: Output, name: str, stage: str) -> None:
    """Give that release's checkpoint or crops today's version, so that `Output.cache` finds them."""
    if (code := agreeing_code(stage)) and (old := output.cache_path(name, code)).exists():
        old.rename(old.with_name(revisions.version(stage)))


def crop_file_name(crops: "VideoCrops", described: dict[str, Any], size: int, quality: int) -> str:
    """What that release called a video's crop file. `described` is the video as its manifest had it."""
    import av
    import cv2

    made_with = [size, quality, av.__version__, cv2.__version__]
    return digest(crops.video, described, crops.frames.tolist(), crops.rectangles.tolist(), made_with)


def find_crops(cache: Path, settings: Crops, crops: "VideoCrops", video: "VideoInfo") -> Path | None:
    """That release's crop file, unless it may be wrong. Its other faults show in the video's description."""
    if video.colours_mapped or video.interlaced:
        return None
    described = {name: value for name, value in vars(video).items() if name not in _NEWER_FIELDS}
    path = cache / crop_file_name(
        crops, described | {"turn": video.orientation}, settings.size, settings.quality
    )
    return path if path.exists() else None
