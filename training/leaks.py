"""An encoder is never scored on what it was trained on: an object, or under the task `objects` a frame."""

from objectplay.core.errors import UserError
from objectplay.training.data.shards import Samples
from objectplay.training.run_record import RunRecord


def refuse_seen_objects(test: Samples, record: RunRecord, run: object, remedy: str) -> None:
    """A video is known by its content, and by its name as well."""
    if record.has_seen_nothing:
        return
    if test.shards.task == "objects":
        if record.shards_digest != test.shards.identity and (videos := _with_seen_frames(test, record)):
            raise UserError(f"{run} was trained on {min(videos)}, which it would now be scored on. {remedy}")
        return
    trained, contents = set(record.train_video_contents), test.video_contents()
    videos = {name for name, content in contents.items() if content in trained} | set(record.train_videos)
    seen = set(test.names("object")) & set(record.train_objects)
    seen |= set(test.where("video", videos).names("object"))
    if seen:
        raise UserError(
            f"{run} was trained on objects that it would now be scored on: {', '.join(sorted(seen))}. "
            + remedy
        )
    unidentified = record.unidentified_videos if contents else record.train_videos
    if gone := _perhaps_renamed(test, unidentified, record.classes):
        raise UserError(
            f"{run} was trained on {min(gone)}, which {test.shards.folder} lacks. It may be a test video "
            "under another name, and what objectplay 0.1 wrote cannot show that it is not. Build the shards "
            "and pretrain again, or restore the names."
        )


def _with_seen_frames(test: Samples, record: RunRecord) -> set[str]:
    contents, unseen_from = test.video_contents(), record.first_unseen_frames()
    frames = zip(test["video"], test["frame"], strict=True)
    return {video for video, frame in frames if frame < unseen_from.get(contents[video], 0)}


def _perhaps_renamed(test: Samples, videos: list[str], classes: list[str]) -> set[str]:
    """Those of a run's videos that these shards lack, unless they are plainly another data set."""
    shards = test.shards
    if not set(classes) & set(shards.index["classes"]):
        return set()
    here = {*shards.samples("train").names("video"), *shards.index.get("excluded", [])}
    return set(videos) - here
