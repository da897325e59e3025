"""Users' names in pictures: the rule, and the three pictures that follow it."""

import shutil

import cv2
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager
from matplotlib.figure import Figure

from objectplay.core.labels import distinct_labels
from objectplay.pipeline.preview.captions import Pen
from objectplay.pipeline.preview.pictures import CAPTION, TILE, contact_sheet
from objectplay.report import accuracy_plots, curve_plots
from objectplay.report.outcomes import Finished, Outcomes, Setting
from objectplay.training.evaluation.pictures import draw_confusion
from objectplay.training.evaluation.plot_labels import plot_labels

LONG = "a kitchen container made of stainless steel, with a lid and two handles, "
NAMES = [f"{LONG}large", f"{LONG}small", f"{LONG}red{LONG}", f"{LONG}tan{LONG}", "杯", "猫", "_x", "x"]

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # matplotlib's, for a missing glyph


@pytest.fixture(autouse=True)
def fonts(tmp_path, monkeypatch):
    """A machine whose installed fonts are those in this folder."""
    (folder := tmp_path / "fonts").mkdir()
    (tmp_path / "fonts.conf").write_text(
        f"<fontconfig><dir>{folder}</dir><cachedir>{tmp_path}</cachedir></fontconfig>"
    )
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, folder.iterdir())))
    return folder


def install_font(folder, letter):
    """A font of medium weight, as some Chinese ones are, whose one letter is a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((400, 800))
    pen.lineTo((800, 0))
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "letter"])
    font.setupCharacterMap({ord(letter): "letter"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "letter": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (900, 0), "letter": (900, 0)})
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Triangle", "styleName": "Medium"})
    font.setupOS2(usWeightClass=500)
    font.setupPost()
    font.save(folder / "triangle.ttf")


@given(
    st.lists(
        st.lists(st.sampled_from(["a", "b" * 30, " ", "\n", "猫", r"\u732b", "é", "e\u0301", "..."])).map(
            "".join
        )
    )
)
def test_labels_fit_and_differ_as_their_names_do(names):
    labels = distinct_labels(names, str.isascii, lambda text: len(text) <= 24)
    assert len({label.strip() for label in labels}) == len(set(names))
    assert all(len(label) <= 24 and label.isascii() and label.isprintable() for label in labels)


def test_a_label_shows_where_its_name_differs():
    labels = distinct_labels(NAMES, str.isascii, lambda text: len(text) <= 24)
    for label, part in zip(
        labels, ["large", "small", "red", "tan", r"\u676f", r"\u732b", "_x", "x"], strict=True
    ):
        assert part in label


def test_the_confusion_matrix_and_the_legends(tmp_path, monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: figures.append(self) or save(self, *a, **k))
    numbers = np.arange(len(NAMES))
    draw_confusion(numbers, numbers[None], NAMES, tmp_path / "confusion.png", "Title")
    settings = []
    for number, name in enumerate(NAMES):
        (folder := tmp_path / str(number)).mkdir()
        (folder / "objects.csv").write_text("images,top1\n1,50\n")
        (folder / "similarity.csv").write_text("motion,gap_seconds,pairs,similarity\nrx,0,5,1\n")
        settings.append(
            Setting(name, Outcomes([Finished(folder, folder)], 0, 1), key="pairs.gap", value=number)
        )
    accuracy_plots.against("pairs.gap", settings).savefig(tmp_path / "accuracy.png")
    encoders = {setting.label: setting.outcomes for setting in settings}
    curve_plots.similarity(encoders, {"旋转": ["rx"]}).savefig(tmp_path / "similarity.png")
    (matrix,) = figures[0].axes
    for texts in (
        matrix.get_xticklabels(),
        matrix.get_yticklabels(),
        *(f.legends[0].texts[: len(NAMES)] for f in figures[1:]),
    ):
        assert len({text.get_text() for text in texts}) == len(NAMES)
    assert all(figure.axes[0].get_position().width > 0.4 for figure in figures)


def test_the_contact_sheet(tmp_path):
    jpeg = cv2.imencode(".jpg", np.full((8, 8, 3), 255, np.uint8))[1].tobytes()
    contact_sheet([(name, [jpeg]) for name in NAMES], tmp_path / "sheet.jpg")
    ink = cv2.imread(str(tmp_path / "sheet.jpg"), cv2.IMREAD_GRAYSCALE) < 160
    assert ink.shape == (len(NAMES) * (TILE + CAPTION), 4 * TILE) and not ink[:, -2:].any()
    rows = ink.reshape(len(NAMES), -1)
    assert all((one != other).sum() > 5 for place, one in enumerate(rows) for other in rows[:place])


def test_plots_use_an_installed_font(fonts, tmp_path, caplog):
    install_font(fonts, "杯")
    (fonts / "damaged.ttf").write_text("not a font")
    assert plot_labels(["杯", "猫", "e\u0301"], 2)[0] == ["杯", r"\u732b", "é"]
    draw_confusion(np.arange(2), np.arange(2)[None], ["杯", "猫"], tmp_path / "confusion.png", "Title")
    assert not caplog.records


@pytest.mark.skipif(
    not (shutil.which("fc-match") and hasattr(cv2, "FontFace")), reason="needs fontconfig and OpenCV 5"
)
def test_captions_use_an_installed_font(fonts):
    install_font(fonts, "\U00020000")  # which no build of OpenCV brings along
    assert Pen("\U00020000").can_draw("\U00020000") and not Pen().can_draw("\U00020000")
