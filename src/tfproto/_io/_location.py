"""A place where a file or folder may be."""

from __future__ import annotations

from tfproto._io import _paths
from tfproto._io._paths import AnyPath as AnyPath
from tfproto._io._paths import UPath as UPath
from tfproto._io._paths import is_path as is_path


class Location:
    """A path or URL, made once where a caller's path comes in."""

    def __init__(self, path: AnyPath) -> None:
        self._text = _paths.of(path)

    @property
    def name(self) -> str:
        """The last part of the path."""
        return _paths.name(self._text)

    @property
    def native(self) -> str | None:
        """The path that the operating system takes, or None if the place is not on this machine."""
        storage = _paths.storage(self._text)
        return None if storage.is_slow else storage.absolute(self._text)
