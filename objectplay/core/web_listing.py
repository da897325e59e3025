"""A web server's page of a folder. fsspec's own reading of it loses links with quotes, entities or `./`."""

from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


def entries(filesystem: Any, url: str) -> dict[str, dict[str, Any]]:
    """What the page links to directly within its folder, by name, as fsspec describes files."""
    about = filesystem.info(url := url.rstrip("/") + "/")
    if about.get("mimetype", "text/html") not in ("text/html", "application/xhtml+xml"):
        return {}
    links = _Links()
    links.feed(filesystem.cat_file(url).decode(errors="replace"))
    page = about.get("url", url).rstrip("/") + "/"  # where it was redirected to
    found, folder = {}, urlsplit(page)
    for link in (urlsplit(urljoin(page, target)) for target in links.targets):
        parent, _, name = unquote(link.path).removesuffix("/").rpartition("/")
        if name and (link.netloc, f"{parent}/") == (folder.netloc, unquote(folder.path)):
            found[name] = {"type": "directory" if link.path.endswith("/") else "file", "size": None}
    return found
