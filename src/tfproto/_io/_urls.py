"""The parts of a URL, and the storage options that travel with it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfproto.errors import without_secrets

_ROOT = re.compile(r"[^/]+://")
# The question marks in the pattern of a V1 checkpoint's shards do not start a query.
_HTTP_TAIL = re.compile(r"#|(?<!\?)(?!(?<=-)\?{5}-of-)\?")
# Elsewhere a question mark is a wildcard or part of a name, unless what follows it reads as a query.
_OTHER_TAIL = re.compile(r"::|\?versionId=|\?\w+=[^/]*$")


class Url(str):
    """A URL in a public result. It keeps the options of the `UPath` that it came from, and its repr has no secret."""

    options: Mapping[str, Any]

    def __repr__(self) -> str:
        return repr(without_secrets(str(self)))


def with_options(url: str, options: Mapping[str, Any]) -> str:
    if not options and without_secrets(url) == url:
        return url
    carrier = Url(url)
    carrier.options = dict(options)
    return carrier


class Parts(NamedTuple):
    root: str
    """Up to and including `://`."""
    path: str
    tail: str
    """What follows the path: a query, or the rest of an fsspec chain."""
    options: Mapping[str, Any]

    def at(self, path: str) -> str:
        """Return the URL of another path, with the same query and options."""
        return with_options(self.root + path + self.tail, self.options)


def parts_of(url: str) -> Parts | None:
    """Return the parts of a URL, or None for a plain path."""
    if "://" not in url or not (root := _ROOT.match(url)):
        return None
    rest = url[root.end() :]
    tail = (_HTTP_TAIL if root[0].endswith(("http://", "https://")) else _OTHER_TAIL).search(rest)
    end = tail.start() if tail else len(rest)
    return Parts(root[0], rest[:end], rest[end:], url.options if isinstance(url, Url) else {})
