"""A place where a file or folder may be, alike for plain paths and URLs."""

from __future__ import annotations

import errno
import os
import posixpath
from collections.abc import Mapping
from types import ModuleType
from typing import Any, Protocol, TypeAlias

from tfproto._io import _local, _urls
from tfproto._io._storage import UNTOLD, Stat, Storage
from tfproto.errors import require_extra, without_secrets


class UPath(Protocol):
    """A path of universal_pathlib, which is a URL with storage options."""

    @property
    def protocol(self) -> str: ...

    @property
    def storage_options(self) -> Mapping[str, Any]: ...


AnyPath: TypeAlias = str | os.PathLike[str] | UPath
"""Whatever names a file: a path, a URL or a UPath."""

_LOCAL = _local.LocalStorage()


def is_path(value: object) -> bool:
    return isinstance(value, (str, Location, os.PathLike)) or (
        hasattr(value, "storage_options") and hasattr(value, "joinpath")
    )


class Location:
    """An immutable path or URL. Make one where a caller's path comes in. Its `str` and `repr` show no secret.

    Attributes:
        text: The string that a public result holds, from which the same place can be made again.
        listed: What the listing that it came from said of it. Questions about it are answered from this.
    """

    __slots__ = ("_url", "listed", "text")
    text: str
    listed: Stat | None
    _url: _urls.Parts | None

    def __init__(self, path: AnyPath, listed: tuple[Any, ...] | None = None) -> None:
        if isinstance(path, Location):
            text, url, listed = path.text, path._url, listed or path.listed
        else:
            given: Any = path
            is_upath = getattr(given, "protocol", "") not in ("", "file", "local") and is_path(given)
            text = _urls.with_options(str(given), given.storage_options) if is_upath else os.fsdecode(given)
            if url := _urls.parts_of(text):
                text = url.at(url.path)
        object.__setattr__(self, "text", text)
        object.__setattr__(self, "listed", listed and Stat(*listed))
        object.__setattr__(self, "_url", url)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Location is immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, (self.text, self.listed and tuple(self.listed))

    def __str__(self) -> str:
        return without_secrets(self.text)

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self.text == other.text

    def __lt__(self, other: Location) -> bool:
        return self.text < other.text

    def __hash__(self) -> int:
        return hash(self.text)

    # Names. These ask nothing of the storage.

    @property
    def protocol(self) -> str:
        """A URL's scheme, or nothing for a plain path."""
        return self._url.root.removesuffix("://") if self._url else ""

    @property
    def storage_options(self) -> Mapping[str, Any]:
        return self._url.options if self._url else {}

    @property
    def bare(self) -> str:
        """The path without a URL's scheme and query."""
        return self._url.path if self._url else self.text

    @property
    def _rules(self) -> ModuleType:
        return posixpath if self._url else os.path

    def _at(self, bare: str, listed: Stat | None = None) -> Location:
        return Location(self._url.at(bare) if self._url else bare, listed)

    def __truediv__(self, name: str) -> Location:
        return self._at(self._rules.join(self.bare, name))

    @property
    def parent(self) -> Location:
        return self._at(self._rules.dirname(self.bare))

    @property
    def name(self) -> str:
        """The last part of the path."""
        return str(self._rules.basename(self.bare))

    def with_name(self, name: str) -> Location:
        """Return the place of another file in the same folder."""
        return self._at(self.bare.removesuffix(self.name) + name)

    @property
    def stored(self) -> Location:
        """Where a listed file's bytes are: here, or in the draft that stands for it."""
        return self.with_name(self.listed.draft) if self.listed and self.listed.draft else self

    @property
    def told(self) -> Stat | None:
        """What its listing said, if that included a size. A web server's does not."""
        return self.listed if self.listed and self.listed.size != UNTOLD else None

    def with_ending(self, ending: str) -> Location:
        """Return the place whose name goes on with more text."""
        return self._at(self.bare + ending)

    def relative_to(self, folder: Location) -> str:
        """Return where this lies within a folder, with "/" between the parts, or "." for the folder itself."""
        above, _, name = self.bare.rpartition("/")
        if above == folder.bare != "" and name.strip(".") and self._rules.sep not in name:
            return name
        return str(self._rules.relpath(self.bare or ".", folder.bare or ".").replace(self._rules.sep, "/"))

    def not_found(self, reason: str = "No such file or directory") -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, without_secrets(reason), str(self))

    # Questions to the storage.

    @property
    def is_remote(self) -> bool:
        return self._url is not None and not self.text.startswith(_local.SCHEMES)

    @property
    def storage(self) -> Storage:
        """The back end. This is the one place that chooses it."""
        if not self.is_remote:
            return _LOCAL
        require_extra("formats", "fsspec")
        from tfproto._io.remote._fsspec import RemoteStorage

        return RemoteStorage()

    @property
    def native(self) -> str | None:
        """The path that the operating system takes, or None if the place is not on this machine."""
        if self.is_remote:
            return None
        path = _local.native(self)
        return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)

    def absolute(self) -> Location:
        """Return the place as a process with another working directory would name it."""
        return Location(self.native or self, self.listed)

    def resolved(self) -> Location:
        """Return the one name of a place that links may give several."""
        return Location(self.text if self.is_remote else os.path.realpath(_local.native(self)))

    def stat(self) -> Stat | None:
        return self.listed or self.storage.stat(self)

    def exists(self) -> bool:
        return self.stat() is not None

    def is_folder(self) -> bool:
        return (found := self.stat()) is not None and found.kind == "folder"

    def is_file(self) -> bool:
        return (found := self.stat()) is not None and found.kind == "file"

    def size(self) -> int:
        if (found := self.told or self.storage.stat(self)) is None:
            raise self.not_found()
        return max(found.size, 0)

    def children(self) -> list[Location]:
        """List a folder, in order of name. What is no folder has none. A link that leads nowhere is not `listed`."""
        entries = sorted(self.storage.entries(self), key=lambda entry: entry[0])
        return [self._at(self._rules.join(self.bare, name), listed) for name, listed in entries]

    def names(self, starting_with: str | tuple[str, ...] = "") -> list[str]:
        """Return the sorted names in a folder."""
        entries = self.storage.entries(self, only_names=True)
        return sorted({name for name, _ in entries if name.startswith(starting_with)})

    def remove_folder(self) -> None:
        """Remove a folder of our own making, with its contents."""
        self.storage.remove_folder(self)

    def remove(self) -> None:
        """Remove a file, if it is there."""
        self.storage.remove(self)

    def sync(self) -> None:
        """Make a file's bytes, or a folder's names, outlast a power cut."""
        if not self.is_remote:
            _local.sync(self)
