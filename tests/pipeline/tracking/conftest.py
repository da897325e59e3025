from dataclasses import replace

import pytest

from objectplay.pipeline.tracking.follow import follow
from tests.scenes import BLUE_BOX, red_box


@pytest.fixture(scope="module")
def browser():
    from tests.browser import launched

    with launched() as running:
        yield running


@pytest.fixture
def candidates(model, monkeypatch):
    """In each video named b.mp4, the search offers the blue square, and the red one on another frame."""

    def offering(model, path, video, given, scratch):
        offers = [(8, BLUE_BOX), (20, red_box(20))] if path.name == "b.mp4" and not given else []
        return replace(follow(model, path, video, given, scratch), candidates=offers)

    monkeypatch.setattr("objectplay.pipeline.stages.track.follow", offering)
