"""Every error and warning of tfproto, with its facts as attributes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

from google.protobuf import message

__all__ = [
    "ChecksumError",
    "ColumnError",
    "DecodeError",
    "Error",
    "ExistsError",
    "IncompleteLogWarning",
    "LimitError",
    "LossWarning",
    "OddValueWarning",
    "Remedy",
    "TruncatedError",
    "UnrecognisedError",
    "UnsupportedError",
    "UsageError",
    "without_secrets",
]

_E = TypeVar("_E", bound="Error")


def without_secrets(text: str) -> str:
    """Return text without the query strings and passwords of the URLs in it. tfproto's errors name URLs so.

    >>> without_secrets("cannot read https://user:key@host/a.pb?signature=key")
    'cannot read https://user@host/a.pb'
    """
    text = str(text)  # A `Url` would take its storage options along.
    if "://" not in text or not ("?" in text or "@" in text):
        return text
    text = re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1@", text)
    text = re.sub(r"(://[^?\s]*)\?\w+=[^\s'\"]*(?<![:,;])", r"\1", text)
    return re.sub(r"(https?://(?:-\?{5}-of-|[^?\n])*)\?(?!\?{4}-of-)[^\s'\"]*(?<![:,;])", r"\1", text)


class Remedy(NamedTuple):
    """An argument that gets a call past an error.

    Attributes:
        argument: Its name.
        value: What to pass, or `...` where the caller has to choose.
        purpose: What that does, as the end of a sentence.

    Example:
        >>> print(Error("it exists", remedies=[Remedy("force", True, "to replace it")]))
        it exists; pass force=True to replace it
    """

    argument: str
    value: object = ...
    purpose: str = ""

    def __str__(self) -> str:
        return f"{self.argument}={'' if self.value is ... else repr(self.value)}"


class Error(Exception):
    """The base of tfproto's errors.

    Attributes:
        reason: What is wrong, without the place.
        path: The file, if known.
        index: The position of the message, record or element in it, from 0, if known.
        offset: The byte at which that item starts, if known. In a compressed file it counts expanded bytes.
        end: Where reading went on, for a damaged span that `on_error` is told of.
        remedies: The arguments, any one of which may help. `reason` never names an argument.
    """

    end: int | None = None
    remedies: tuple[Remedy, ...] = ()

    def __init__(
        self,
        reason: str = "",
        *,
        path: object = None,
        index: int | None = None,
        offset: int | None = None,
        remedies: Iterable[Remedy] = (),
    ) -> None:
        self.reason = without_secrets(reason)
        super().__init__(self.reason)
        self.path = None if path is None else without_secrets(str(path))
        self.index = index
        self.offset = offset
        self.remedies = tuple(remedies)

    def at(self: _E, path: object = None, *, index: int | None = None, offset: int | None = None) -> _E:
        """Fill in the parts of the place that are not yet known, and return this error."""
        if self.path is None and path is not None:
            self.path = without_secrets(str(path))
        self.index = index if self.index is None else self.index
        self.offset = offset if self.offset is None else self.offset
        return self

    def __str__(self) -> str:
        return self.sentence(str)

    def sentence(self, spell: Callable[[Remedy], str | None]) -> str:
        """Word the error. `spell` gives each remedy as the caller would type it, or None if it is not on offer."""
        offered = [f"{typed} {each.purpose}".rstrip() for each in self.remedies if (typed := spell(each))]
        advice = f"; pass {', or '.join(offered)}" if offered else ""
        parts = (("index", self.index), ("offset", self.offset))
        place = ", ".join(f"{name} {value}" for name, value in parts if value is not None)
        return (
            (f"{self.path}: " if self.path else "") + self.reason + advice + (f" ({place})" if place else "")
        )


@contextmanager
def located(path: object = None, subject: str = "", *, offset: int | None = None) -> Iterator[None]:
    """Have the errors of a block say where they are, and which thing there they are about."""
    try:
        yield
    except Error as error:
        error.reason = f"{subject}: {error.reason}" if subject else error.reason
        raise error.at(path, offset=offset) from None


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


class UsageError(Error, ValueError):
    """The request does not suit the files, or leaves a choice open. The files themselves may be sound."""


class ColumnError(UsageError, UnsupportedError, TypeError):
    """An Example cannot hold a column of a table as it is.

    Attributes:
        column: Its name.
        is_rounding: Whether all that is wrong is that float32 would change some large numbers.
    """

    def __init__(self, reason: str = "", *, column: str = "", is_rounding: bool = False) -> None:
        super().__init__(reason)
        self.column, self.is_rounding = column, is_rounding


class UnrecognisedError(UsageError, UnsupportedError):
    """A path holds nothing that tfproto reads. If it holds a well-known format, the message names that."""


class LossWarning(UserWarning):
    """Something was left out of a conversion, as `strict=False` allows."""


class ExistsError(Error, FileExistsError):
    """Writing would replace or shadow something."""


class IncompleteLogWarning(UserWarning):
    """An event log ends inside a record, as it may while it is being written. Every whole event was read."""


class OddValueWarning(UserWarning):
    """With `strict=False`, values of an event log were left out because they are not of the kind that they claim."""


_FORMATS = ("numpy", "ml_dtypes", "fastcrc", "cramjam", "zlib_ng")
_NEEDED_TO_IMPORT = {"formats": _FORMATS, "serving": _FORMATS, "cli": ("typer", "rich", *_FORMATS)}


def require_extra(extra: str, *packages: str) -> None:
    """Raise an ImportError that names an extra, unless its packages are there. They are not imported."""
    from importlib.util import find_spec

    for package in packages or _NEEDED_TO_IMPORT[extra]:
        with suppress(ImportError):
            if find_spec(package):
                continue
        raise ImportError(
            f"{package} is not installed. It comes with an extra: install tfproto[{extra}]", name=package
        )
