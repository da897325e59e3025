"""What real exports hold beyond the plain case. Each answer is what the tool itself shows."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from objectplay.core.errors import UserError
from tests.clips import make_clip
from tests.pipeline.sources.test_formats import (
    SIZE,
    built,
    clip,  # noqa: F401
    corners,
    cvat,
    mot_rows,
    studio,
    studio_region,
    write,
    write_frames,
)
from tests.support import HEADER, cli, read_samples

pytestmark = pytest.mark.usefixtures("clip")


def at(frame):
    return [2 * frame, 24, 40, 48]


def seen(samples):
    """Each object's frames."""
    found = {}
    for sample in samples:
        found.setdefault(sample["object"], []).append(sample["frame"])
    return found


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


# CVAT


def track(frames, number=0, more="", box=at):
    shapes = (f'<box frame="{f}" keyframe="1" outside="0" {corners(box(f))}/>' for f in frames)
    return f'<track id="{number}" label="mug" {more}>{"".join(shapes)}</track>'


def shape(frame, number, more="", step=1):
    """As CVAT writes one that is in no track."""
    end = f'<box frame="{frame + step}" keyframe="1" outside="1" {corners(at(frame))}/></track>'
    return track([frame], number, more).replace("</track>", end)


def task(more="", source="blue.mp4"):
    return f"<task>{SIZE}{more}</task><source>{source}</source>"


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("for_images", [False, True])
def test_deleted_frames_get_no_box(step, for_images):
    frames = [f for f in range(0, 31, step) if not 9 < f < 24]
    image = '<image name="frame_{:06}" width="160" height="96"><box label="mug" {}/></image>'.format
    body = "".join(image(f, corners(at(f))) for f in frames) if for_images else track(frames)
    found = built(cvat(body, task(f"<frame_filter>step={step}</frame_filter>")))
    assert seen(found) == {"mug_blue": [0, 3, 6, 9, 24, 27, 30]}


def test_keyframes_alone_are_interpolated_and_that_is_said(capsys):
    assert len(built(cvat(track([0, 12, 30])))) == 11
    assert "between keyframes" in capsys.readouterr().err


GROUP = 'group_id="{}"'.format


@pytest.mark.parametrize(
    ("body", "objects"),
    [
        ("".join(shape(f, f) for f in (0, 3, 9)), {"mug_blue": [0, 3, 9]}),
        ("".join(shape(f, f, GROUP(f + 1)) for f in (0, 3)), {"mug_blue": [0, 3]}),
        (
            "".join(shape(f, f + g, GROUP(g + 1)) for f in (0, 3) for g in (0, 1)),
            {"mug_blue_0": [0, 3], "mug_blue_1": [0, 3]},
        ),
        (shape(0, 0) + shape(0, 1), {"mug_blue_0": [0], "mug_blue_1": [0]}),
        (track(range(4)) + shape(9, 1) + shape(12, 2), {"mug_blue": [0, 3, 9, 12]}),
        (track(range(4), 0, GROUP(1)) + track(range(9, 11), 1, GROUP(1)), {"mug_blue": [0, 3, 9]}),
        (track(range(4)) + track(range(9, 11), 1), {"mug_blue_0": [0, 3], "mug_blue_1": [9]}),
        (
            track(range(4)) + shape(0, 1) + shape(3, 2) + shape(3, 3),
            {"mug_blue_0": [0, 3], "mug_blue_1": [0], "mug_blue_2": [3], "mug_blue_3": [3]},
        ),
    ],
    ids=["shapes", "a group a frame", "groups", "prompts", "track and shapes", "pieces", "tracks", "a crowd"],
)
def test_what_is_one_object_in_cvat(body, objects):
    assert seen(built(cvat(body))) == objects


def test_shapes_that_nothing_tells_apart_are_refused():
    with pytest.raises(UserError, match="two shapes are labelled mug"):
        built(cvat("".join(shape(f, f + g) for f in (0, 3) for g in (0, 1))))


@pytest.mark.parametrize("as_mot", [False, True])
def test_cvat_sorts_pictures_by_letter(as_mot, capsys):
    write_frames("videos/mugs/red", 12)
    order = [0, 1, 10, 11, 2, 3]
    if as_mot:
        write("red/gt/labels.txt", "mug")
        rows = (f"{n + 1},1,{2 * f},24,40,48,1,1,1.0\n" for n, f in enumerate(order))
        export = write("red/gt/gt.txt", "".join(rows))
    else:
        meta = "<task><name>red</name><mode>annotation</mode></task>"
        export = cvat(track(range(6), box=lambda n: at(order[n])), meta)
    assert {s["frame"]: s["box"] for s in built(export, rate=30)} == {f: at(f) for f in order}
    assert "f10.png precedes f2.png" in capsys.readouterr().err


def test_a_photographs_box_is_in_its_own_pixels():
    Path("videos/red").mkdir()
    images = []
    for number, size in enumerate([(160, 96), (100, 200)]):
        Image.new("RGB", size, number).save(f"videos/red/{number}.png")
        box = f'<box label="mug" {corners(at(5))}/>'
        images.append(f'<image name="red/{number}.png" width="{size[0]}" height="{size[1]}">{box}</image>')
    export = cvat("".join(images), "")
    cli("build", "videos", "--boxes", export, "--out", "shards", S=["profiles.toybox.task=objects"])
    assert [sample["box"] for sample in read_samples(Path("shards/1fps"))] == [at(5)] * 2


@pytest.mark.parametrize("degrees", [30, 90])
def test_a_turned_ellipse(degrees):
    t = np.linspace(0, 2 * np.pi, 10_000)
    points = (30 * np.cos(t) + 10j * np.sin(t)) * np.exp(1j * np.radians(degrees))
    ellipse = f'<ellipse frame="0" cx="80" cy="48" rx="30" ry="10" rotation="{degrees}"/>'
    (sample,) = built(cvat(f'<track id="0" label="mug">{ellipse}</track>'))
    assert sample["box"][2:] == pytest.approx([np.ptp(points.real), np.ptp(points.imag)], abs=0.01)


def test_a_box_turns_the_shorter_way_between_keyframes():
    box = '<box frame="{}" xtl="50" ytl="38" xbr="110" ybr="58" rotation="{}"/>'.format
    found = built(cvat(f'<track id="0" label="mug">{box(0, 315)}{box(6, 45)}</track>'))
    assert found[1]["box"] == [50, 38, 60, 20]
    region = studio_region(30, [(0, True), (0.2, False)])
    for key, degrees in zip(region["sequence"], (-30, 30), strict=True):
        key |= {"x": 25, "rotation": degrees}
    assert built(studio(regions=[region]))[1]["box"] == pytest.approx([40, 24, 40, 48])


def project(subsets):
    tasks, tracks = "", ""
    for number, subset in enumerate(subsets):
        make_clip(Path(f"videos/mugs/{'abcd'[number]}.mp4"), 2 + number)
        about = f"<id>{number}</id><subset>{subset}</subset><size>2</size><start_frame>0</start_frame>"
        tasks += f"<task>{about}<source>{'abcd'[number]}.mp4</source></task>"
        tracks += track([2 * subsets[:number].count(subset)], number, f'task_id="{number}"')
    return cvat(tracks, f"<project><tasks>{tasks}</tasks></project>")


@pytest.mark.parametrize(
    ("subsets", "test"),
    [
        (["Test", "Train", "Train", "Train"], ["mug_a"]),
        (["Validation", "test", "", "Test"], ["mug_b", "mug_d"]),
        (["val", "val", "val", "training"], ["mug_a", "mug_b", "mug_c"]),
        (["Train"] * 4, ["mug_c"]),  # as drawn
    ],
)
def test_subsets_give_the_split(subsets, test):
    assert [s["object"] for s in built(project(subsets)) if s["split"] == "test"] == test


# Slips of the mouse


def test_cvat_and_mot_leave_out_what_has_no_area(capsys):
    def box(frame):
        return {3: [6, 24, 0, 48], 6: [52, 72, -40, -48], 9: [170, 24, 40, 48]}.get(frame, at(frame))

    rows = [f"{f + 1},1,{','.join(map(str, box(f)))}\n" for f in range(13)]
    for export in (
        cvat(track(range(13), box=box) + track([3], 1, box=box)),
        write("blue/gt/gt.txt", "".join(rows) + "4,2,5,5,0,0\n"),
    ):
        found = {(s["object"][-4:], s["frame"]): s["box"] for s in built(export)}
        assert found == {("blue", frame): at(frame) for frame in (0, 6, 12)}
        said = capsys.readouterr().err
        assert "dropped_without_area 2" in said and "dropped_outside 1" in said


def test_a_track_mostly_outside_a_frame_of_unknown_size_is_still_refused():
    with pytest.raises(UserError, match="the box lies outside"):
        built(write("blue/gt/gt.txt", "1,1,500,5,9,9\n2,1,500,5,9,9\n3,1,5,5,9,9\n"))


@pytest.mark.parametrize("slip", [{"width": 0}, {"height": 0.01}, {"x": 100}])
def test_label_studios_stray_click_is_no_object(slip, capsys):
    stray = studio_region(keyframes=[(0.5, True)])
    stray["sequence"][0] |= slip
    assert built(studio(regions=[stray, studio_region()])) == built(studio())
    assert "dropped_without_area 1" in capsys.readouterr().err


def test_label_studios_box_leaves_the_frame_at_its_own_pace():
    region = studio_region(30, [(0, True), (1, False)])
    region["sequence"][0]["x"], region["sequence"][1]["x"] = 50, 150
    found = [sample["box"][::2] for sample in built(studio(regions=[region]))]
    assert found == [pytest.approx([left, min(40, 160 - left)]) for left in range(80, 160, 16)]


# Label Studio


def test_json_min_repeats_a_region_under_each_tag():
    labelled = studio_region()
    bare = {name: value for name, value in labelled.items() if name != "labels"}
    tags = {"box": [bare], "kind": [labelled], "span": [bare | {"timelinelabels": ["turn"]}]}
    assert built(write("min.json", json.dumps([{"video": "blue.mp4"} | tags]))) == built(studio())


@pytest.mark.parametrize("stated", [{"duration": 31 / 30}, {"framesCount": None, "duration": None}])
@pytest.mark.parametrize("origin", [1, 13])
def test_a_backends_times_do_not_move_the_frames(stated, origin):
    region = studio_region(30, [(f / 30, f < 18) for f in range(12, 19)], **stated)
    prompt = region["sequence"][0].copy()
    for key in region["sequence"]:
        key |= {"time": (key["frame"] - origin) / 30, "y": 0}
    region["sequence"].insert(0, prompt)
    found = [(sample["frame"], sample["box"][1]) for sample in built(studio(regions=[region]))]
    assert found == [(12, 24), (15, 0), (18, 0)]


@pytest.mark.parametrize(
    ("name", "uploaded"), [("red (2)", "red_2"), ("kid's R&D", "kids_RD"), ("cafe\u0301", "cafe")]
)
def test_an_uploads_name(name, uploaded):
    make_clip(Path(f"videos/mugs/{name}.mp4"), 31, fps=30)
    assert built(studio(f"/data/upload/1/0a1b2c3d-{uploaded}.mp4"))[0]["video"] == f"mugs/{name}.mp4"
    make_clip(Path(f"videos/mugs/{name}!.mp4"), 2)
    with pytest.raises(UserError, match="could be any of"):
        built("export.json")


def test_a_fix_of_an_export_is_in_pixels(model):
    write("fixes.csv", f"{HEADER}\nmugs/blue.mp4,mug,blue,0,2,24,40,48")
    cli("build", "videos", "--boxes", studio(), "--boxes=fixes.csv", "--boxes=auto", "--out=shards")
    assert read_samples(Path("shards/1fps"))[0]["box"] == at(1)


# MOT


def mot(frames, end="1,1,1.0", track_id=1):
    return "".join(f"{number},{track_id},{2 * frame},24,40,48,{end}\n" for number, frame in frames)


EVERY = [(frame + 1, frame) for frame in range(31)]


def test_cvats_occluded_is_still_a_box():
    export = write("blue/gt/gt.txt", mot(EVERY[:10]) + mot(EVERY[10:], "1,1,0.0"))
    write("blue/gt/labels.txt", "mug")
    assert built(export) == built(cvat(track(range(31))))


def test_cvats_shapes_have_no_id_in_mot():
    assert seen(built(write("blue/gt/gt.txt", mot(EVERY[:7], track_id=-1)))) == {"mugs_blue": [0, 3, 6]}
    with pytest.raises(UserError, match="nothing says which object"):
        built(write("blue/gt/gt.txt", mot(EVERY[:7] * 2, track_id=-1)))


def test_boxes_that_end_early_are_reported(capsys):
    built(write("blue/gt/gt.txt", mot(EVERY)))
    assert "boxes end" not in capsys.readouterr().err
    built(write("blue/gt/gt.txt", mot(EVERY[:6])))
    assert "boxes end after 19% of mugs/blue.mp4" in capsys.readouterr().err


@pytest.mark.parametrize(("prefix", "first", "step"), [("", 0, 1), ("", 1, 5), ("", 3, 1), ("img", 30, 1)])
def test_mots_frames_follow_the_pictures_names(prefix, first, step):
    write_frames("videos/red/img1", 8, lambda frame: f"{prefix}{first + step * frame:06}.png")
    export = write("videos/red/gt/gt.txt", mot((first + step * frame, frame) for frame in range(5)))
    assert {s["frame"]: s["box"] for s in built(export, rate=30)} == {f: at(f) for f in range(5)}


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("blue.zip", ""),
        ("blue (1).zip", ""),
        ("all.zip", "train/blue/"),
        ("task_blue.mp4_annotations_2026_03_01_10_20_30_mot 1.1.zip", ""),
    ],
)
def test_mot_in_a_zip(name, folder):
    files = {f"{folder}gt/gt.txt": mot_rows(), f"{folder}gt/labels.txt": "mug", "__MACOSX/gt/._gt.txt": "\0"}
    write("blue/gt/labels.txt", "mug")
    assert built(zipped(name, files)) == built(write("blue/gt/gt.txt", mot_rows()))


def test_cvat_zipped_again_within_a_folder():
    export = cvat(track(range(31)))
    assert built(zipped("again.zip", {"task/annotations.xml": Path(export).read_text()})) == built(export)


# Other formats


@pytest.mark.parametrize("in_zip", [False, True])
@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.json", '{"images": [], "annotations": [{"category_id": 1}]}', "COCO"),
        ("a.json", '[{"image_id": 1, "category_id": 1}]', "COCO"),
        ("a.txt", "0 0.15 0.4 0.2 0.4\n", "YOLO"),
        ("data.yaml", "train: a\nnames:\n  0: mug\n", "YOLO"),
        ("a.xml", "<annotation><object/></annotation>", "Pascal VOC"),
        ("a.json", '{"shapes": [], "imagePath": "a.jpg"}', "LabelMe"),
        ("a.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\n", "corners"),
        ("a.csv", '"annotation_id","box","lead_time"\n1,"[{""sequence"":[]}]",2', "Label Studio's CSV"),
        ("a.json", '[{"image": "a.jpg", "label": [{"rectanglelabels": ["mug"]}]}]', "still images"),
    ],
)
def test_another_format_is_named(name, text, kind, in_zip):
    with pytest.raises(UserError, match=f"{kind}.*which is not read. Export as 'CVAT for video'"):
        built(zipped("a.zip", {f"labels/{name}": text}) if in_zip else write(name, text))


def test_a_fault_in_a_format_that_is_read_keeps_its_message():
    task = {"video": "none.mp4", "category_id": 1, "box": [studio_region()]}
    with pytest.raises(UserError, match="no video named none"):
        built(write("min.json", json.dumps([task])))
