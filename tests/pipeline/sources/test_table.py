"""Box tables as people save and type them."""

import pytest

from objectplay.core.errors import UserError
from tests.clips import make_clip
from tests.support import HEADER, build, read_json, read_samples, tree

CLEAN = f"""{HEADER},split
a.mp4,mug,blue,0,10.5,20,30,40.25,train
a.mp4,mug,blue,60,40,20,30,40,train
b.mp4,mug,mug_red,0,10,20,30,40,test
b.mp4,mug,mug_red,30,10,20,30,40,test
"""
LINES = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";").replace("10.5", "10,5").replace("40.25", "40,25")
SAVED = {
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "three decimals": SEMICOLONS.replace("10,5", "10,500").replace("40,25", "40,250"),
    "tabs": CLEAN.replace(",", "\t"),
    "letter case": "\n".join([LINES[0].upper(), *LINES[1:]]).replace("train", "Train"),
    "empty rows": CLEAN.replace("\n", "\n,,,,,,,,\n\n"),
    "title": "sep=;\nMy boxes, March;;\n\n" + SEMICOLONS,
    "extra columns": "\n".join(f'{n},{line},"a, note",' for n, line in enumerate(LINES)),
    "unnamed last column": "\n".join(f"{line},{n or ''}" for n, line in enumerate(LINES)),
    "row order": "\n".join([LINES[0], *LINES[:0:-1]]),
    "spaces and quotes": CLEAN.replace(",", " , ").replace("blue ", '"blue"'),
    "appended to itself": CLEAN + CLEAN,
    "paths": CLEAN.replace("a.mp4", "./a.mp4").replace("b.mp4", ".\\b.mp4"),
    "source and motion left empty": "\n".join([LINES[0] + ",motion,box_source", *LINES[1:]]),
    "floats for frames": CLEAN.replace(",60,", ",60.0,"),
    "time": CLEAN.replace("frame", "time").replace("blue,60", "blue,2.01").replace("red,30", "red,0.99"),
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for seed, name in enumerate("ab"):
        make_clip(folder / f"{name}.mp4", 91, seed, fps=30)
    return folder


@pytest.fixture
def build_text(videos, tmp_path):
    (tmp_path / "videos").symlink_to(videos)

    def build_text(text, encoding="utf-8", **options):
        (tmp_path / "boxes.csv").write_bytes(text.encode(encoding))
        return build(tmp_path, **options)

    return build_text


@pytest.mark.parametrize("how", SAVED)
def test_same_shards_as_the_clean_file(build_text, how):
    assert tree(build_text(SAVED[how])) == tree(build_text(CLEAN, out="clean"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.mp4,mug,blue,5,500,20,30,40,train", "outside"),
        ("a.mp4,mug,blue,5,10,20,0,40,train", "no size"),
        ("a.mp4,mug,blue,5,0.1,0.2,0.3,0.4,train", "0-1 units"),
        ("a.mp4,mug,blue,5,10,,30,40,train", "partly empty"),
        ("a.mp4,mug,blue,60,41,20,30,40,train", "another box in .*row 3"),
        ("a.mp4,mug,blue,5,10,20,30,40,test", "has split 'test' here and 'train'"),
        ("c.mp4,mug,blue,5,10,20,30,40,test", "mug_blue is test here but train"),
        ("c.mp4,Mug,green,5,10,20,30,40,test", "is spelt mug"),
        ("c.mp4,mug,green,5,10,20,30,40,", "all rows or none"),
        ("a.mp4,mug,blue,5,10,20,30,40,val", "train or test"),
        ("a.mp4,mug,blue,130,10,20,30,40,train", "after the end"),
        ("a.mp4,mug,blue,5.5,10,20,30,40,train", "whole number"),
        ("a.mp4,mug,blue,-1,10,20,30,40,train", "whole number"),
        ("a.mp4,mug,blue,5,nan,20,30,40,train", "plain number"),
        ('a.mp4,mug,blue,5,10,20,"1,030",40,train', "ambiguous"),
        ("a.mp4,mug,blue,5,10,5,20,30,40,train", "more cells"),
        ("a.mp4,,blue,5,10,20,30,40,train", "filled in"),
        ("../videos/a.mp4,mug,blue,5,10,20,30,40,train", "within the video folder"),
        ("/a.mp4,mug,blue,5,10,20,30,40,train", "within the video folder"),
    ],
)
def test_a_bad_row_is_named(build_text, row, message):
    with pytest.raises(UserError, match=rf"boxes\.csv, row 6: .*{message}"):
        build_text(CLEAN + row)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("split", "time"), "not both"),
        (CLEAN.replace("class", "kind"), "column named class"),
        (CLEAN.replace("left", "x"), "no header"),
        (LINES[0], "no row"),
        ("", "no header"),
    ],
)
def test_a_bad_file_is_named(build_text, text, message):
    with pytest.raises(UserError, match=rf"boxes\.csv.*{message}"):
        build_text(text)


def test_another_encoding_is_refused(build_text):
    with pytest.raises(UserError, match="CSV UTF-8"):
        build_text(CLEAN.replace("blue", "grün"), encoding="cp1252")


def test_interpolation_clipping_holes_and_late_boxes(build_text, capsys):
    text = f"""{HEADER}
a.mp4,mug,1,10,-10,20,30,40
a.mp4,mug,1,40,30,50,50,10
a.mp4,mug,1,55,,,,
a.mp4,mug,1,70,140,20,30,40
a.mp4,mug,1,80,140,20,30,40
a.mp4,mug,1,100,140,20,30,40
b.mp4,mug,2,1,10,20,30,40
"""
    samples = read_samples(build_text(text) / "3fps")
    assert [(s["step"], s["box"], s["box_source"]) for s in samples] == [
        (1, [0, 20, 20, 40], "annotated"),
        (2, [10, 30, 30, 30], "interpolated"),
        (3, [20, 40, 40, 20], "interpolated"),
        (4, [30, 50, 50, 10], "annotated"),
        (7, [140, 20, 20, 40], "annotated"),
        (8, [140, 20, 20, 40], "annotated"),
    ]
    assert [samples[0]["crop"], samples[-1]["crop"]] == [[0, 20, 40, 40], [120, 20, 40, 40]]
    said = capsys.readouterr().err
    assert "no sample" in said and "b.mp4" in said and "dropped_after_end 1" in said


def test_a_rate_without_samples_is_an_error(build_text):
    with pytest.raises(UserError, match="sample at 1 fps"):
        build_text(f"{HEADER}\na.mp4,mug,1,10,10,20,30,40\n")


def test_one_object_builds_without_a_test_tar(build_text):
    shards = build_text("\n".join(line.rpartition(",")[0] for line in LINES[:3]))
    assert [shard["name"] for shard in read_json(shards / "1fps/index.json")["shards"]] == [
        "train-000000.tar"
    ]
