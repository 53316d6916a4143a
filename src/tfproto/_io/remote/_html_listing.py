"""Read the names in a folder from the page of links that a web server shows for it."""

from __future__ import annotations

import re
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit

# The escapes of %, ?, #, / and +, which would mean something else in a URL if they were decoded.
_RESERVED_ESCAPE = re.compile("%(?=25|3[Ff]|23|2[FfBb])")


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target.strip())


def names_in(page: str, folder_url: str) -> dict[str, bool]:
    """Return each name that a page links to within its folder, and whether it is a folder itself.

    Servers spell a link as `name`, `./name`, `/folder/name` or a whole URL. Links that lead elsewhere are left out.
    """
    links = _Links()
    links.feed(page)
    folder = urlsplit(folder_url)
    folder = folder._replace(path=folder.path.rstrip("/") + "/", query="")
    is_folder: dict[str, bool] = {}
    for link in links.targets:
        try:
            target = urlsplit(urljoin(folder.geturl(), link))
        except ValueError:  # It is no URL, so it names no file.
            continue
        parent, _, name = target.path.removesuffix("/").rpartition("/")
        if name and target.hostname == folder.hostname and unquote(parent + "/") == unquote(folder.path):
            name = unquote(_RESERVED_ESCAPE.sub("%25", name))
            is_folder[name] = is_folder.get(name, False) or target.path.endswith("/")
    return is_folder
