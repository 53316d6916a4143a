"""The name of a file or folder, alike for plain paths and URLs. Nothing here asks a storage anything.

The storage back ends take an `Address`. Everything above them uses `Location`, which adds the questions.
"""

from __future__ import annotations

import errno
import os
import posixpath
import re
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from tfproto._io import _urls
from tfproto._io._storage import UNKNOWN_SIZE, Stat
from tfproto.errors import without_secrets

if TYPE_CHECKING:
    from typing_extensions import Self

_LOCAL_SCHEMES = ("file://", "local://")
# On Windows, a drive follows the third slash, as in file:///C:/data.
_START_OF_FILE_URL = re.compile(r"^\w+://(localhost(?=/))?(/(?=[A-Za-z]:/))?")


class UPath(Protocol):
    """A path of universal_pathlib, which is a URL with storage options."""

    @property
    def protocol(self) -> str: ...

    @property
    def storage_options(self) -> Mapping[str, Any]: ...


AnyPath: TypeAlias = str | os.PathLike[str] | UPath
"""Whatever names a file: a path, a URL or a UPath."""


def is_path(value: object) -> bool:
    return isinstance(value, (str, Address, os.PathLike)) or (
        hasattr(value, "storage_options") and hasattr(value, "joinpath")
    )


def _text_of(path: Any) -> str:
    is_remote_upath = getattr(path, "protocol", "") not in ("", "file", "local") and is_path(path)
    return _urls.with_options(str(path), path.storage_options) if is_remote_upath else os.fsdecode(path)


class Address:
    """An immutable path or URL. Its `str` and `repr` show no secret.

    Attributes:
        text: The string that a public result holds, from which the same place can be made again.
        listed: What the listing that it came from said of it. Questions about it are answered from this.
        url_parts: The parts of a URL, or None for a plain path.
    """

    __slots__ = ("listed", "text", "url_parts")
    text: str
    listed: Stat | None
    url_parts: _urls.Parts | None

    def __init__(self, path: AnyPath, listed: tuple[Any, ...] | None = None) -> None:
        if isinstance(path, Address):
            text, url = path.text, path.url_parts
            listed = listed or path.listed
        else:
            text = _text_of(path)
            if url := _urls.parts_of(text):
                text = url.at(url.path)
        object.__setattr__(self, "text", text)
        object.__setattr__(self, "listed", listed if type(listed) is Stat else listed and Stat(*listed))
        object.__setattr__(self, "url_parts", url)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text, self.listed and tuple(self.listed))

    def __str__(self) -> str:
        return without_secrets(self.text)

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Address) and self.text == other.text

    def __lt__(self, other: Address) -> bool:
        return self.text < other.text

    def __hash__(self) -> int:
        return hash(self.text)

    # Where it is.

    @property
    def protocol(self) -> str:
        """A URL's scheme, or nothing for a plain path."""
        return self.url_parts.root.removesuffix("://") if self.url_parts else ""

    @property
    def store(self) -> str:
        """The scheme behind any cache: "s3" for `simplecache::s3://bucket/a`."""
        return self.protocol.rpartition("::")[2]

    @property
    def storage_options(self) -> Mapping[str, Any]:
        return self.url_parts.options if self.url_parts else {}

    @property
    def is_remote(self) -> bool:
        return self.url_parts is not None and not self.text.startswith(_LOCAL_SCHEMES)

    @property
    def os_path(self) -> str:
        """A local place's path without any `file://`. As in TensorFlow and fsspec, nothing is unquoted."""
        if self.text.startswith(_LOCAL_SCHEMES):
            return os.path.expanduser(_START_OF_FILE_URL.sub("", self.text))
        return self.text

    @property
    def native(self) -> str | None:
        """The absolute path that the operating system takes, or None if the place is not on this machine."""
        if self.is_remote:
            return None
        path = self.os_path
        return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)

    def absolute(self) -> Self:
        """Return the place as a process with another working directory would name it."""
        return type(self)(self.native or self, self.listed)

    # The parts of its path, and its neighbours.

    @property
    def bare(self) -> str:
        """The path without a URL's scheme and query."""
        return self.url_parts.path if self.url_parts else self.text

    @property
    def _path_module(self) -> ModuleType:
        return posixpath if self.url_parts else os.path

    def _with_path(self, bare: str, listed: Stat | None = None) -> Self:
        return type(self)(self.url_parts.at(bare) if self.url_parts else bare, listed)

    def __truediv__(self, name: str) -> Self:
        return self._with_path(self._path_module.join(self.bare, name))

    @property
    def parent(self) -> Self:
        return self._with_path(self._path_module.dirname(self.bare))

    @property
    def name(self) -> str:
        """The last part of the path."""
        if os.sep == "/":  # `basename` takes several times as long, and a walk asks for every file's name.
            return self.bare.rpartition("/")[2]
        return str(self._path_module.basename(self.bare))

    def with_name(self, name: str) -> Self:
        """Return the place of another file in the same folder."""
        return self._with_path(self.bare.removesuffix(self.name) + name)

    def with_ending(self, ending: str) -> Self:
        """Return the place whose name goes on with more text."""
        return self._with_path(self.bare + ending)

    def relative_to(self, folder: Address) -> str:
        """Return where this lies within a folder, with "/" between the parts, or "." for the folder itself."""
        separator = self._path_module.sep
        parent, _, name = self.bare.rpartition("/")
        is_child = parent != "" and parent == folder.bare and name.strip(".") and separator not in name
        if is_child:  # The usual case, for which `relpath` is slow.
            return name
        return str(self._path_module.relpath(self.bare or ".", folder.bare or ".").replace(separator, "/"))

    # What its listing said.

    @property
    def known_stat(self) -> Stat | None:
        """The listing's stat, if that has a size. A web server's listing gives none."""
        return self.listed if self.listed and self.listed.size != UNKNOWN_SIZE else None

    @property
    def stored(self) -> Self:
        """Where a listed file's bytes are: here, or in the draft that stands for it."""
        return self.with_name(self.listed.draft) if self.listed and self.listed.draft else self

    def not_found(self, reason: str = "No such file or directory") -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, without_secrets(reason), str(self))
