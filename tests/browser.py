"""The system's Chromium, for pages that are opened from a file."""

import shutil
from contextlib import contextmanager, nullcontext

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def launched():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@contextmanager
def opened(path, browser=None, width=1400, height=1000):
    """With empty storage. In any tab, a script's error, a dialog or a request by the page fails the test."""
    faults = []

    def check(request):
        is_page = request.is_navigation_request() and request.url.startswith("file:")
        if not (is_page or request.url.startswith(("data:", "blob:"))):
            faults.append(request.url)

    with (
        nullcontext(browser) if browser else launched() as running,
        running.new_context(viewport={"width": width, "height": height}, offline=True) as context,
    ):
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        context.on("request", check)
        page = context.new_page()
        page.goto(path.absolute().as_uri())
        yield page
    assert faults == []
