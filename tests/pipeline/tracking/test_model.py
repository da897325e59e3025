"""SAM 2.1 itself, on real objects whose true boxes are known."""

import gc
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from objectplay.core.errors import UserError
from objectplay.core.files import read_csv
from objectplay.jobs.track import open_model
from objectplay.pipeline.media.crop import resize
from objectplay.pipeline.sampling.geometry import overlap
from objectplay.pipeline.settings import TRACKER
from objectplay.pipeline.tracking import find
from objectplay.pipeline.tracking.masks import box_of
from tests.clips import encode, ffmpeg_frames
from tests.support import (
    DATA,
    ENVIRONMENT,
    needs_data,
    overrides,
    read_json,
    read_samples,
    shell,
    write_boxes,
)
from tests.workspaces import edit, repro

pytestmark = needs_data
SIDES = ("left", "top", "width", "height")


@pytest.fixture(scope="module")
def sam(one_thread):
    """Skipped only where the model is not to be had. A fault in loading it fails."""
    try:
        hf_hub_download(TRACKER, "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"{TRACKER} cannot be downloaded: {error}")
    return open_model(TRACKER)


def eth80(name):
    """A video's frames, and their true boxes."""
    video = f"{name.split('_')[0]}/{name}.mp4"
    rows = [row for row in read_csv(DATA / "eth80/boxes_every_frame.csv") if row["video"] == video]
    boxes = np.array([[row[side] for side in SIDES] for row in rows], float)
    return ffmpeg_frames(DATA / "eth80/videos" / video)[0], boxes


def test_it_follows_both_ways_and_lets_go_while_another_object_is_shown(sam):
    (frames, boxes), (others, _) = eth80("apple_01_equator"), eth80("cup_01_low")
    pictures = [resize(frame, 384) for frame in (*frames[:5], others[0])]
    later, earlier = [pictures[i] for i in (3, 5, 5, 4)], pictures[1::-1]
    masks = list(sam.follow(pictures[2], boxes[2] / 256, later, earlier))
    assert [mask is None for mask in masks] == [False, False, True, True, False, False, False]
    found = np.array([box_of(mask) for mask in masks if mask is not None])
    assert overlap(found * 256, boxes[[2, 3, 4, 1, 0]]).min() > 0.9


def test_memory_does_not_grow(sam, monkeypatch):
    monkeypatch.setattr(sam._sam.config, "max_object_pointers_in_encoder", 2)
    frames, boxes = eth80("cow_01_high")
    pictures, held = [resize(frame, 384) for frame in frames[:6]], []
    for _ in sam.follow(pictures[0], boxes[0] / 256, pictures[1:]):
        gc.collect()
        held.append(sum(type(value) is torch.Tensor for value in gc.get_objects()))
    assert held[0] < held[3] == held[5]


@pytest.mark.parametrize("name", ["duck", "truck", "mug"])
def test_it_finds_the_toy_and_not_the_hand(sam, name):
    rows = read_csv(DATA / "toybox/toybox_rot_frames_fixed.csv")
    row = next(row for row in rows if list(row.values())[4:] == [name, "1", "rzplus", "1"])
    picture = resize(cv2.imread(next(DATA.glob(f"toybox/frames/{name}_*"))), 384)
    found, *_ = find.search(sam, lambda place: picture, 1, in_sequence=True)
    assert overlap(found.box * [1920, 1080, 1920, 1080], np.array(list(row.values())[:4], float)) > 0.7


def test_it_finds_the_small_can_that_moves_and_not_the_plant_or_the_hand(sam):
    frames, rows = (
        ffmpeg_frames(DATA / "handheld/videos/can/01.mp4")[0][100:220:10],
        read_csv(DATA / "handheld/boxes_every_frame.csv"),
    )
    found, *_ = find.search(sam, lambda place: resize(frames[place], 384), 12, in_sequence=True)
    row = next(r for r in rows if (r["video"], r["frame"]) == ("can/01.mp4", str(100 + 10 * found.place)))
    assert overlap(found.box * [640, 480, 640, 480], np.array([row[side] for side in SIDES], float)) > 0.5


def test_it_finds_nothing_on_a_bare_wall(sam):
    picture = resize(ffmpeg_frames(DATA / "clips/phone_variable_rate.mov")[0][0], 384)
    assert find.search(sam, lambda place: picture, 1, in_sequence=True) == []


def test_a_model_that_cannot_be_had(sam, monkeypatch):
    encode(Path("videos/a.mp4"), eth80("cow_01_high")[0][:2])
    monkeypatch.setitem(ENVIRONMENT, "HF_HUB_OFFLINE", "1")
    monkeypatch.setitem(ENVIRONMENT, "HF_HUB_CACHE", "empty")
    said = shell("objectplay", "track", "videos", "--out", "boxes.csv", fails=True)
    assert "could not be downloaded" in said and "--tracker" in said
    with pytest.raises(UserError, match="videos does not hold"):
        open_model("videos")


def test_dvc_from_videos_in_folders_to_shards(sam):
    shell("objectplay", "init", ".", *overrides("profiles.toybox.boxes=auto", "crops.rates=[1,3]"))
    (cows, truth), (dogs, _) = eth80("cow_02_equator"), eth80("dog_02_equator")
    encode(Path("videos/cow/daisy.mp4"), cows[:3], fps=3)
    assert repro(Path(), "shard") == ["scan", "track", "boxes", "extract", "shard@1", "shard@3"]
    found = np.array([sample["box"] for sample in read_samples(Path("data/shards/3fps"))])
    assert overlap(found, truth[:3]).min() > 0.85 and "cow_daisy" in Path("data/build/boxes.html").read_text()

    edit(Path(), {"crops.size": 32, "pairs.gap": 0})
    assert "track" not in repro(Path(), "extract")
    encode(Path("videos/dog/rex.mp4"), dogs[:2], fps=3)
    shutil.copy("videos/cow/daisy.mp4", "videos/cow/gone.mp4")
    rows = [("gone.mp4", frame, "", "", "", "") for frame in (0, 2)]
    write_boxes(Path("fixes.csv"), rows, "video,frame,left,top,width,height")
    edit(Path(), {"profiles.toybox.boxes": ["auto", "fixes.csv"]})
    assert "Tracking 1 of 3" in shell("dvc", "repro", "boxes")
    counted = {"sampled": 2, "without_samples": 1, "excluded": 0, "nothing_found": 0}
    assert read_json(Path("data/counts.json"))["videos"] == counted
