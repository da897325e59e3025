"""HDR and wide-gamut video looks like the BT.709 video that zimg made it from."""

import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from objectplay.core.errors import UserError
from objectplay.pipeline.media.crop import Cropper, resize
from objectplay.pipeline.media.decode import decode_plainly
from objectplay.pipeline.media.inspect import inspect_video
from tests.clips import PANEL, cells_of, ffmpeg_frames, make_clip, numbered, our_frames, run_ffmpeg, x264
from tests.support import DATA, build, needs_data

HLG, PQ = "arib-std-b67", "smpte2084"


def convert(path, transfer, primaries="bt2020", pix_fmt="yuv420p10le"):
    matrix = "bt2020nc" if primaries == "bt2020" else "bt709"
    source = "format=gbrp,zscale=tin=bt709:pin=bt709:min=gbr:rin=full"
    target = f"t={transfer}:p={primaries}:m={matrix}:r=limited:npl=203:agamma=0"
    return make_clip(path, 1, vf=f"{source}:{target},format={pix_fmt}", pix_fmt=pix_fmt, qp=1)


def panel_of(frame):
    left, top, side, _ = PANEL
    return cells_of(frame[top : top + side, left : left + side])


@pytest.mark.parametrize(
    ("transfer", "primaries", "pix_fmt"),
    [
        (HLG, "bt2020", "yuv420p10le"),
        (HLG, "bt2020", "yuv420p"),
        (PQ, "bt2020", "yuv420p10le"),
        (PQ, "bt2020", "yuv420p"),
        ("bt709", "smpte432", "yuv420p"),
        ("bt2020-10", "bt2020", "yuv420p10le"),
    ],
)
def test_colours_come_back(tmp_path, transfer, primaries, pix_fmt):
    video, truth = convert(tmp_path / "a.mp4", transfer, primaries, pix_fmt), panel_of(numbered(0))
    ours = np.abs(panel_of(our_frames(video, [0])[0]) - truth)[12:].mean()
    unmapped = np.abs(panel_of(ffmpeg_frames(video)[0][0]) - truth)[12:].mean()
    assert ours < 5 < unmapped


def test_one_set_up_serves_every_size_and_video(tmp_path):
    def crop_often(video):
        found = inspect_video(video)
        (frame,), cropper = decode_plainly(video, found, [0]), Cropper(found)
        whole = cropper.cut(frame, (0, 0, 160, 96))
        for side in (7, 33, 90):
            assert np.array_equal(cropper.cut(frame, (5, 3, side, side)), whole[3 : 3 + side, 5 : 5 + side])

    first, second = (convert(tmp_path / f"{f}.mp4", HLG, pix_fmt=f) for f in ("yuv420p10le", "yuv420p"))
    our_frames(first, [0])
    start = time.process_time()
    with ThreadPoolExecutor(1) as pool:
        list(pool.map(crop_often, [first, second]))
    assert time.process_time() - start < 0.5


@pytest.mark.parametrize(("matrix", "name"), [(10, "BT.2020 constant luminance"), (14, "ICtCp")])
@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_matrix_that_cannot_be_converted_is_named(tmp_path, matrix, name, from_the_start):
    plain, rare = make_clip(tmp_path / "plain.h264", 2, fps=1, **x264("bframes=0")), tmp_path / "rare.h264"
    run_ffmpeg("-i", plain, "-c", "copy", "-bsf:v", f"h264_metadata=matrix_coefficients={matrix}", rare)
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos/a.h264").write_bytes(
        (rare if from_the_start else plain).read_bytes() + rare.read_bytes()
    )
    with pytest.raises(UserError, match=rf"a\.h264: has a colour matrix \({name}\)"):
        build(tmp_path, [("a.h264", "toy", 1, frame, *PANEL) for frame in (0, 3)])


@needs_data
@pytest.mark.parametrize("name", ["hdr_hlg.mp4", "hdr_pq.mp4"])
def test_hdr_sample_files(name):
    truth = ffmpeg_frames(DATA / "faults/hdr_original.mp4")[0]
    assert np.abs(our_frames(DATA / "faults" / name, [0, 1, 2]).astype(int) - truth).mean() < 5


@needs_data
def test_the_sample_file_with_a_rare_matrix():
    with pytest.raises(UserError, match=r"rare_matrix\.mp4: has a colour matrix"):
        inspect_video(DATA / "faults/rare_matrix.mp4")


@needs_data
def test_hdr_that_is_scaled_first_has_the_same_colours():
    video = DATA / "faults/hdr_hlg.mp4"
    found = inspect_video(video)
    (frame,) = decode_plainly(video, found, [0])
    whole, small = Cropper(found).whole(frame), Cropper(found, found.height // 2).whole(frame)
    assert small.shape == (found.height // 2, found.width // 2, 3)
    whole, small = (cv2.resize(picture, (48, 27), interpolation=cv2.INTER_AREA) for picture in (whole, small))
    assert np.abs(small - whole.astype(int)).mean() < 2
    rectangle = (31, 17, found.height - 30, found.height - 30)
    crops = (resize(Cropper(found, enough).cut(frame, rectangle), 32) for enough in (32, 8192))
    assert np.abs(np.subtract(*crops, dtype=int)).mean() < 2
