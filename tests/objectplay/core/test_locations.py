"""URLs as users type them, and stores other than S3."""

import html
import io
import os
import pickle
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path
from threading import Thread
from urllib.parse import quote

import cv2
import fsspec
import pytest

from objectplay.core import stores
from objectplay.core.errors import Fatal, UserError
from objectplay.core.locations import location, signature
from tests.clips import make_clip, numbered
from tests.support import cli, small, tree


@pytest.mark.parametrize(
    ("typed", "child"),
    [
        ("s3://lab/my videos/", "s3://lab/my videos/a b#1.mp4"),
        ("s3://lab", "s3://lab/a b#1.mp4"),
        ("s3://lab/take:1@home", "s3://lab/take:1@home/a b#1.mp4"),
        ("http://[::1]:80/my%20videos", "http://[::1]:80/my%20videos/a%20b%231.mp4"),
        ("sftp://me@host:22/v", "sftp://me@host:22/v/a b#1.mp4"),
        ("zip://v::s3://lab/v.zip", "zip://v/a b#1.mp4::s3://lab/v.zip"),
        ("file:///data/v", "/data/v/a b#1.mp4"),
        ("c:v", "c:v/a b#1.mp4"),
    ],
)
def test_a_name_joins_the_path(typed, child):
    joined = location(typed) / "a b#1.mp4"
    assert str(joined) == child and joined.parent == location(typed)
    assert pickle.loads(pickle.dumps(joined)) == joined


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hush/hush@lab/v",
        "https://hush@host/v",
        "ftp://me@lab.org:hush@host/v",
        "https://host/v?sig=hush",
        "zip://::ftp://a:hush@h/v",
    ],
)
def test_a_url_with_a_credential_is_refused_and_not_repeated(url):
    """Neither use makes a request, even if the URL is let through."""
    for use in (
        lambda: location(url),
        lambda: small(f"profiles.toybox.boxes={url}"),
    ):
        with pytest.raises(UserError, match="holds a password, a token or a query") as error:
            use()
        assert "hush" not in str(error.value)


def test_a_credential_in_a_librarys_message_is_left_out():
    with pytest.raises(Fatal, match="refused") as error:
        stores.Retries("https://host/a").after(PermissionError("url='https://me:hush@cdn/a?sig=hush'"))
    assert "hush" not in str(error.value)


def test_a_run_is_never_written_to_a_folder_named_after_a_protocol(shards):
    with pytest.raises(UserError, match="only videos, box files and shards may be URLs"):
        cli("pretrain", shards, "--out", "memory://run")


def test_videos_in_an_archive_and_shards_in_another_store(own_source, shards):
    shutil.make_archive("all", "zip", own_source, "videos")
    cli("build", "zip://videos::all.zip", "--boxes", "boxes.csv", "--out", "memory://lab/shards")
    fsspec.filesystem("memory").get("/lab/shards", "got", recursive=True)
    fsspec.filesystem("memory").rm("/lab", recursive=True)
    assert tree(Path("got")) == tree(shards)


def test_a_file_counts_as_changed_where_its_store_cannot_tell(monkeypatch):
    memory = fsspec.filesystem("memory")
    monkeypatch.setattr(type(memory), "info", lambda self, path: {"size": 1, "type": "file"})
    assert signature(location("memory://a")) != signature(location("memory://a"))


def test_folders_of_frames_of_equal_sizes_and_dates_that_are_swapped_on_a_web_server(tmp_path):
    for name, number in product("ab", range(2)):
        (path := Path(f"videos/{name}/{number}.bmp")).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), numbered(number + 2 * (name == "b")))
        os.utime(path, (0, 1e9))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for _ in range(2):
            for videos, out in (
                (f"http://127.0.0.1:{server.server_port}/videos", "web"),
                ("videos", "local"),
            ):
                cli("build", videos, "--boxes=whole", "--out", out)
            assert tree(Path("web")) == tree(Path("local"))
            for old, new in ("ax", "ba", "xb"):
                Path("videos", old).rename(f"videos/{new}")
        server.shutdown()


LINKS = {
    "apache": lambda folder, name: html.escape(quote(name, "/'&()+,;="), quote=False),
    "caddy": lambda folder, name: html.escape("./" + quote(name, "/&+=")),
    "iis": lambda folder, name: folder + quote(name, "/'"),
}


@pytest.mark.parametrize("server_kind", LINKS)
def test_a_web_servers_listing_gives_the_local_folders_videos(tmp_path, server_kind):
    class Handler(SimpleHTTPRequestHandler):
        def list_directory(self, path):
            names = [entry.name + "/" * entry.is_dir() for entry in Path(path).iterdir()]
            links = [LINKS[server_kind](self.path, name) for name in names]
            links += ["?C=N;O=D", "..", "../", "/", "#top", "./", "mailto:a@example.invalid"]
            page = "".join(f'<A class="x" HREF="{link}">a</A>' for link in links).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            return io.BytesIO(page)

    for count, name in enumerate(["kid's mug", "R&D", "a+b #1 100%", "http é?", "x&copy;"], start=2):
        make_clip(Path(f"videos/kid's & co/{name}.mp4"), count)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            cli("build", f"http://127.0.0.1:{server.server_port}/videos", "--boxes=whole", "--out=web")
        finally:
            server.shutdown()
    cli("build", "videos", "--boxes=whole", "--out=local")
    assert tree(Path("web")) == tree(Path("local"))


@pytest.mark.parametrize(
    ("url", "error", "setting"),
    [
        ("gs://lab/v", type("HttpError", (Exception,), {"code": 401})("Anonymous caller"), "FSSPEC_GS_TOKEN"),
        ("gs://lab/v", OSError("Forbidden: b/lab/o\nNo access"), "FSSPEC_GS_TOKEN=anon"),
        ("gs://lab/v", type("RefreshError", (Exception,), {})("Expired"), "FSSPEC_GS_TOKEN=anon"),
        ("zip://v::s3://lab/v.zip", type("NoCredentialsError", (Exception,), {})(), "FSSPEC_S3_ANON=true"),
    ],
)
def test_a_buckets_refusal_is_not_retried_and_names_the_setting_for_a_public_one(url, error, setting):
    with pytest.raises(stores.Refused, match=setting):
        stores.Retries(url).after(error)
