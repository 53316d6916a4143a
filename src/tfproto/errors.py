"""The errors that bad or unsupported input raises."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from google.protobuf import message

if TYPE_CHECKING:
    from typing_extensions import Self


class Error(Exception):
    """The base of tfproto's errors.

    Attributes:
        reason: What is wrong, without the place.
        path: The file, if known.
        index: The position of the message, record or element in it, from 0, if known.
        offset: The byte at which that item starts, if known. In a compressed file it counts expanded bytes.
        end: Where reading went on, for a damaged span that `on_error` is told of.
    """

    end: int | None = None

    def __init__(
        self,
        reason: str = "",
        *,
        path: str | None = None,
        index: int | None = None,
        offset: int | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path
        self.index = index
        self.offset = offset

    def at(self, path: str | None = None, *, index: int | None = None, offset: int | None = None) -> Self:
        """Fill in the parts of the place that are not yet known, and return this error."""
        self.path = path if self.path is None else self.path
        self.index = index if self.index is None else self.index
        self.offset = offset if self.offset is None else self.offset
        return self

    def __str__(self) -> str:
        parts = (("index", self.index), ("offset", self.offset))
        place = ", ".join(f"{name} {value}" for name, value in parts if value is not None)
        return (f"{self.path}: " if self.path else "") + self.reason + (f" ({place})" if place else "")


class DecodeError(Error, message.DecodeError):
    """The input is not what its format allows."""


class TruncatedError(DecodeError):
    """The input ends in the middle of something."""


class ChecksumError(DecodeError):
    """Stored bytes do not match their checksum."""


class LimitError(DecodeError):
    """The input is past a limit. The message says how to raise it."""


class UnsupportedError(Error):
    """The input is valid, but tfproto cannot handle it."""


def require_extra(extra: str, *packages: str) -> None:
    """Raise an ImportError that names an extra, unless its packages are there. They are not imported."""
    from importlib.util import find_spec

    for package in packages:
        with suppress(ImportError):
            if find_spec(package):
                continue
        raise ImportError(
            f"{package} is not installed. It comes with an extra: install tfproto[{extra}]", name=package
        )
