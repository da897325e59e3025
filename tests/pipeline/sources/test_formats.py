"""Each tool's export gives the same samples as the table that says the same."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from objectplay.core.errors import UserError
from tests.clips import encode, make_clip, numbered
from tests.support import DATA, HEADER, cli, needs_data, read_samples, without_masks, write_boxes

EMPTY = ("",) * 4
# Every third frame of 31, at 30 fps. The object is out of view in frames 15 and 18.
BOXES = {f: None if f in (15, 18) else [8 + 8 * (f // 3), 24, 40, 48] for f in range(0, 31, 3)}


def built(*boxes, rate=10, options=()):
    given = (f"--boxes={file}" for file in boxes)
    cli("build", "videos", *given, "--out", "shards", *options, S=[f"crops.rates=[{rate}]"])
    return without_masks(read_samples(Path(f"shards/{rate}fps")))


def as_table(video, boxes=BOXES, name="blue", **options):
    rows = [(video, "mug", name, frame, *(box or EMPTY)) for frame, box in boxes.items()]
    samples = built(write_boxes(Path("table.csv"), rows), **options)
    assert samples
    return samples


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def write_frames(folder, count=31, name="f{}.png".format, size=None):
    Path(folder).mkdir(parents=True)
    for frame in range(count):
        picture = numbered(frame)
        cv2.imwrite(f"{folder}/{name(frame)}", cv2.resize(picture, size) if size else picture)


@pytest.fixture
def clip():
    return make_clip(Path("videos/mugs/blue.mp4"), 31, fps=30)


# CVAT

SIZE = "<original_size><width>160</width><height>96</height></original_size>"


def corners(box):
    left, top, width, height = box or (1, 1, 5, 5)
    return f'xtl="{left}" ytl="{top}" xbr="{left + width}" ybr="{top + height}"'


def cvat_track(offset=0, attributes=""):
    boxes = (
        f'<box frame="{f + offset}" outside="{int(not b)}" keyframe="1" {corners(b)}/>'
        for f, b in BOXES.items()
    )
    return f'<track id="7" label="mug" {attributes}>{"".join(boxes)}</track>'


def cvat(body, meta=f"<task>{SIZE}</task><source>blue.mp4</source>", path="annotations.xml"):
    return write(path, f"<annotations><version>1.1</version><meta>{meta}</meta>{body}</annotations>")


def test_cvat_for_video_as_xml_zip_and_job(clip):
    with zipfile.ZipFile("task.zip", "w") as archive:
        archive.write(cvat(cvat_track()))
    job = cvat(cvat_track(), f"<job><id>3</id></job>{SIZE}", "blue.xml")
    assert built("annotations.xml") == built("task.zip") == built(job) == as_table("mugs/blue.mp4")


def test_a_cvat_project_numbers_frames_on_within_each_subset(clip):
    task = "<task><id>{}</id><subset>{}</subset><size>11</size><start_frame>4</start_frame>{}</task>".format
    own = f"<frame_filter>step=3</frame_filter>{SIZE}<source>blue.mp4</source>"
    tasks = task(10, "a", own) + task(9, "a", own.replace("blue", "red")) + task(2, "b", "")
    export = cvat(cvat_track(4 + 3 * 11, 'task_id="10"'), f"<project><tasks>{tasks}</tasks></project>")
    assert built(export) == as_table("mugs/blue.mp4")


@pytest.mark.parametrize("of_video", [False, True])
def test_cvat_for_images(clip, of_video):
    name = "frame_{:06}".format if of_video else "blue/f{}.png".format
    shapes = {frame: f'<box label="mug" {corners(box)}/>' * bool(box) for frame, box in BOXES.items()}
    images = (
        f'<image id="0" name="{name(f)}" width="160" height="96">{s}</image>' for f, s in shapes.items()
    )
    body = "".join(sorted(images))
    if not of_video:
        write_frames("videos/mugs/blue")
    export = cvat(body) if of_video else cvat(body, "<task><name>anything</name></task>")
    assert built(export) == as_table("mugs/blue.mp4" if of_video else "mugs/blue")


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ('box xtl="40" ytl="30" xbr="80" ybr="50" rotation="90"', [50, 20, 20, 40]),
        ('polygon points="10,20;50,25;30,60"', [10, 20, 40, 40]),
        ('ellipse cx="50" cy="40" rx="20" ry="10"', [30, 30, 40, 20]),
        ('mask rle="0, 200" left="5" top="6" width="20" height="10"', [5, 6, 20, 10]),
    ],
)
def test_cvats_other_outlines(clip, shape, box):
    (sample,) = built(cvat(f'<track id="0" label="mug" source="auto"><{shape} frame="0"/></track>'))
    assert (sample["box"], sample["box_source"]) == (box, "tracked")


@needs_data
def test_cvats_real_exports():
    encode(Path("videos/t.mp4"), np.zeros((20, 20, 25, 3), np.uint8), fps=10, pix_fmt="yuv444p")
    (sample,) = built(DATA / "formats/cvat/video_start10_step3.xml")
    assert (sample["class"], sample["frame"], sample["box"]) == ("II", 10, [3, 4, 7, 1])
    write_frames("videos/shots", 2, "img{}.jpg".format, (8, 8))
    (sample,) = built(DATA / "formats/cvat/for_images.xml", rate=30)
    assert (sample["video"], sample["class"], sample["box"]) == ("shots", "label1", [0, 2, 4, 2])


# MOT


def mot_rows(track_id=1, end="1,1,1"):
    return "".join(f"{f + 1},{track_id},{','.join(map(str, b))},{end}\r\n" for f, b in BOXES.items() if b)


@pytest.mark.parametrize("end", ["1,1,0.5", "1,-1,-1,-1", "1,4.48,0,0", "1"])
def test_mot(end):
    write_frames("videos/mug/blue/img1", name=lambda frame: f"{frame + 1:06}.png")
    export = write("videos/mug/blue/gt/gt.txt", mot_rows(5, end) + mot_rows(6, "0" + end[1:]))
    assert built(export) == as_table("mug/blue/img1")


def test_mot_with_labels_visibility_and_a_video_file(clip):
    write("export/blue/gt/labels.txt", "cup\nmug\n")
    hidden = "16,1,5,5,9,9,1,2,0\n19,1,5,5,9,9,1,2,0\n"
    assert built(write("export/blue/gt/gt.txt", mot_rows(end="1,2,1") + hidden)) == as_table("mugs/blue.mp4")


@needs_data
def test_mots_real_exports_keep_each_sequence_in_one_split():
    shutil.copytree(DATA / "formats/mot", "videos", copy_function=shutil.copyfile)
    expected = set()
    for name, count in (("TUD-Campus", 71), ("TUD-Stadtmitte", 179)):
        Path("videos", name).chmod(0o755)
        Path("videos", name, "img1").mkdir()
        jpeg = cv2.imencode(".jpg", np.full((480, 640, 3), count, np.uint8))[1].tobytes()
        for frame in range(count):
            Path("videos", name, "img1", f"{frame + 1:06}.jpg").write_bytes(jpeg)
        for frame, track_id, left, top, width, *_ in np.loadtxt(f"videos/{name}/gt/gt.txt", delimiter=","):
            if frame % 10 == 1:
                expected.add(
                    (f"{name}_{track_id:.0f}", frame - 1, max(left, 0), top, round(min(left + width, 640)))
                )
    samples = built(*Path("videos").glob("*/gt/gt.txt"), rate=3)
    assert {
        (s["object"], s["frame"], *s["box"][:2], round(s["box"][0] + s["box"][2])) for s in samples
    } == expected
    assert sorted(split for _, split in {(s["video"], s["split"]) for s in samples}) == ["test", "train"]


# Label Studio


def studio_region(rate=24, keyframes=((0, True), (0.5, False), (0.75, True)), **changes):
    sequence = [
        {
            "frame": round(s * rate) + 1,
            "time": (round(s * rate) + 1) / rate,
            "enabled": enabled,
            "rotation": 0,
        }
        | {"x": 10 + 40 * s, "y": 25, "width": 25, "height": 50}
        for s, enabled in keyframes
    ]
    return {
        "framesCount": round(1.03 * rate),
        "duration": 1.03,
        "sequence": sequence,
        "labels": ["mug"],
    } | changes


def studio(link="/data/upload/3/0a1b2c3d-blue.mp4", regions=None, annotations=1):
    result = [{"id": "x", "type": "videorectangle", "value": value} for value in regions or [studio_region()]]
    task = {"id": 12, "data": {"video": link}, "annotations": [{"result": result}] * annotations}
    return write(
        "export.json", json.dumps([task, {"id": 13, "data": {"video": "none.mp4"}, "annotations": []}])
    )


STUDIO_BOXES = {
    0: [16, 24, 40, 48],
    15: [48, 24, 40, 48],
    16: None,
    22: [64, 24, 40, 48],
    30: [64, 24, 40, 48],
}


@pytest.mark.parametrize("rate", [24, 60])
@pytest.mark.parametrize(
    "link",
    [
        "/data/upload/3/0a1b2c3d-blue.mp4",
        "/data/local-files/?d=x/mugs/blue.mp4",
        "s3://b/mugs/bl%75e.mp4?k=1",
    ],
)
def test_label_studio(clip, rate, link):
    found, wanted = built(studio(link, [studio_region(rate)])), as_table("mugs/blue.mp4", STUDIO_BOXES)
    assert found == [*wanted[:-1], wanted[-1] | {"box_source": "interpolated"}]


def test_label_studios_json_min_and_rotation(clip):
    region = studio_region(keyframes=[(0.5, False)])
    region["sequence"][0]["rotation"] = 90
    (sample,) = built(write("min.json", json.dumps([{"video": "blue.mp4", "id": 1, "box": [region]}])))
    assert sample["box"] == [0, 24, 48, 40]


# Masks


def mask(box, value=255):
    pixels = np.zeros((96, 160), np.uint8)
    return cv2.rectangle(pixels, box, value, -1) if box else pixels


def test_co3ds_soft_masks_and_black_frames():
    write_frames("videos/mug/blue/images")
    write_frames("videos/mug/blue/depths", 2)
    cv2.imwrite("videos/mug/blue/images/f18.png", mask(None))
    Path("videos/mug/blue/masks").mkdir()
    for frame, box in (BOXES | {18: BOXES[0]}).items():
        cv2.imwrite(f"videos/mug/blue/masks/f{frame}.png", np.maximum(mask(box, 200), 90))
    assert built("masks") == as_table("mug/blue/images")
    cv2.imwrite("videos/mug/blue/masks/f0.png", mask([1, 2, 30, 40]))
    assert built("masks")[0]["box"] == [1, 2, 30, 40]


def test_uco3ds_mask_video():
    make_clip(Path("videos/kitchen/mug/blue/rgb_video.mp4"), 11, fps=10)
    masks = [cv2.merge([mask(box)] * 3) for box in BOXES.values()]
    encode(Path("videos/kitchen/mug/blue/mask_video.mkv"), masks, fps=10, vcodec="ffv1", pix_fmt="gray")
    wanted = as_table("kitchen/mug/blue/rgb_video.mp4", dict(enumerate(BOXES.values())))
    assert built("masks", options=["--layout", "*/{class}/{object}"]) == wanted


@pytest.mark.parametrize("mode", ["P", "L"])
def test_daviss_value_for_each_object(mode):
    write_frames("videos/JPEGImages/480p/toys")
    Path("videos/Annotations/480p/toys").mkdir(parents=True)
    other = [100, 80, 20, 10]
    for frame, box in BOXES.items():
        picture = Image.fromarray(mask(box, 1) + mask(other, 2) + mask([0, 0, 5, 5], 255 * (mode == "P")))
        if mode == "P":
            picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0] + [224, 224, 192] * 253)
        picture.save(f"videos/Annotations/480p/toys/f{frame}.png")
    found = {(sample["object"], sample["frame"]): sample["box"] for sample in built("masks")}
    assert found == {("toys_1", f): b for f, b in BOXES.items() if b} | {("toys_2", f): other for f in BOXES}


# What cannot be right

TWINS = '<box label="mug" xtl="1" ytl="1" xbr="9" ybr="9"/>' * 2


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (lambda: cvat(cvat_track(), "<source>red.mp4</source>"), "annotations.xml: .*no video named red.mp4"),
        (lambda: cvat(cvat_track(), f"{SIZE.replace('160', '320')}<source>blue.mp4</source>"), "320 × 96"),
        (lambda: cvat(cvat_track(100)), "track 7, frame 100: .*after the end"),
        (lambda: cvat(cvat_track().replace('xtl="8"', 'xtl="a"')), "track 7, frame 0: xtl is 'a'"),
        (lambda: cvat(cvat_track()[:-9]), "not a whole CVAT export"),
        (lambda: cvat(""), "holds no box"),
        (lambda: write("voc.xml", "<annotation/>"), "not a CVAT export"),
        (
            lambda: cvat(f'<image name="frame_0" width="160" height="96">{TWINS}</image>'),
            "frame_0: two shapes",
        ),
        (lambda: write("blue/gt/gt.txt", "0,1,5,5,9,9\n"), "gt.txt, row 1: .*from 1"),
        (lambda: write("blue/gt/gt.txt", "\n1,-1,5,5,9,9,0.9\n"), "row 2: .*a detection"),
        (lambda: write("blue/gt/gt.txt", "1,1,5,5\n"), "row 1: needs frame"),
        (lambda: write("blue/gt/gt.txt", "1,1,5,5,9,9\n1,1,6,5,9,9\n"), "row 2: .*another box"),
        (lambda: studio(annotations=2), "task 12: has 2 annotations"),
        (lambda: studio(regions=[studio_region(duration=60)]), "task 12, region 1.*video of 60.0 s"),
        (lambda: write("coco.json", '{"data": 1, "annotations": [{"id": 1}]}'), "coco.json, task 1: is not"),
        (lambda: write("cut.json", "[{"), "not whole JSON"),
        (lambda: "masks", "blue.mp4 has no masks"),
        (lambda: write_frames("videos/mugs/blue_masks", 3) or "masks", "3 masks, and .* 31 frames"),
    ],
)
def test_the_file_the_place_and_the_cause_are_named(clip, export, message):
    with pytest.raises(UserError, match=message):
        built(export())


@pytest.mark.parametrize(
    "export",
    [
        lambda: cvat(cvat_track()),
        studio,
        lambda: write("export/blue/gt/gt.txt", mot_rows()),
        lambda: write("boxes.csv", f"{HEADER}\nblue.mp4,mug,blue,0,1,1,9,9"),
    ],
)
def test_a_file_name_matches_only_while_it_is_unique(clip, export):
    assert {sample["video"] for sample in built(export())} == {"mugs/blue.mp4"}
    make_clip(Path("videos/cups/blue.mp4"), 2)
    with pytest.raises(UserError, match=re.escape("could be any of cups/blue.mp4, mugs/blue.mp4")):
        built(export())
