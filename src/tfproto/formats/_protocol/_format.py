"""What a format is. Each has one subclass of `Format` beside its reader, and one line in `files/_formats.py`."""

from __future__ import annotations

import abc
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from google.protobuf.message import Message

from tfproto._io._location import Location
from tfproto._io._standard_streams import STDOUT
from tfproto.errors import Remedy, UnsupportedError, UsageError
from tfproto.formats._finding import _datasets
from tfproto.formats._finding._found import Found, places
from tfproto.formats._finding._listing import File
from tfproto.formats._finding._walk import Walk
from tfproto.formats._protocol._progress import Meter

if TYPE_CHECKING:
    from tfproto.formats._protocol._checking import Checking
    from tfproto.formats._protocol._tensor_sets import TensorSet

Capability: TypeAlias = Literal["message", "messages", "rows", "tensors"]
"""What one format can hand to another. Each is also the name of the method of `Format` that reads it."""
Summary: TypeAlias = dict[str, Any]


@dataclass
class Job:
    """What one call asked for, and what it has lost so far.

    Attributes:
        strict: False if the caller accepts losses, and None if the call has no way to.
        tensor: The one tensor that is wanted, so that a model can choose between its variables and constants.
        options: The arguments that only some formats and writers take, such as `compression`.
        source: What is being converted, for a writer that needs the class of its messages.
        lost: A sentence about each thing that was left out.
        notes: A sentence about each thing that is worth knowing but is no loss, such as a change of form.
    """

    meter: Meter = field(default_factory=Meter)
    strict: bool | None = None
    tags: str | None = None
    weights: bool = False
    tensor: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    source: Found | None = None
    lost: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def lose(self, what: str, how: str, *remedies: Remedy) -> None:
        """Report what cannot be carried over. This is the one place that decides whether that is an error."""
        if self.strict is not False:
            accept = [Remedy("strict", False, "to accept that")] if self.strict else []
            raise UnsupportedError(f"{what} would be {how}", remedies=[*remedies, *accept])
        self.lost.append(f"{what} was {how}")


@dataclass(frozen=True)
class Writer:
    """One way to write a capability. Writers of the same name are one target of `convert`.

    Attributes:
        write: Writes all or nothing, and returns how many things it wrote. It tells the job what it cannot hold.
        unit: What `write` counts.
        options: The names of those that it takes.
        place: Gives the place that it really writes to, or refuses one.
        named_as: Its row in the table of file names, if that has another key than `name`.
    """

    name: str
    takes: Capability
    write: Callable[[Any, Location, Job], int]
    unit: str
    options: tuple[str, ...] = ()
    place: Callable[[Location], Location] = Location
    named_as: str = ""


class Contents(Protocol):
    """What a folder or a pattern holds. Each part is worked out when it is first asked for."""

    given: Found
    walk: Walk
    is_folder: bool

    @property
    def near(self) -> list[Found]:
        """What is directly in the folder, or all that the pattern matches."""

    @property
    def all(self) -> list[Found]:
        """All that is under it, at any depth."""


class Format(abc.ABC):
    """How one kind of file is found, described, verified, read and written.

    Attributes:
        kind: Its name.
        reads: The capabilities that it has a method for, the most faithful first.
        writers: How files of this kind are written.
        usual_target: What it converts to when nothing says, if not its first writer.
        options: The names of those that its readers take.
        reads_pipes: Whether it reads a file once and in order, so that a pipe need not be copied first.
    """

    kind: str
    reads: tuple[Capability, ...] = ()
    writers: Sequence[Writer] = ()
    usual_target: str | None = None
    options: tuple[str, ...] = ()
    reads_pipes = False

    @abc.abstractmethod
    def locate(self, file: File) -> Found | None:
        """Claim a file and all that belong with it, on a magic number, a checksum, a parse or a reserved name."""

    def locate_damaged(self, file: File) -> Found | None:
        """Claim a file that no format was sure of, by its name and its neighbours."""
        return None

    def choose(self, contents: Contents) -> Found | None:
        """Return the chief thing in a folder or pattern, if that is of this kind."""
        own = [found for found in self.among(contents.near) if found.path == contents.given.path]
        return own[0] if own else None

    def named(self, file: File) -> Found:
        """Return a file that the caller says is of this kind."""
        return file.claim(self.kind, file.given.message)

    def at(self, contents: Contents) -> Found:
        """Return a folder, pattern or prefix that the caller says is of this kind."""
        if found := self.choose(contents) or self.at_prefix(contents.given):
            return found
        if not (contents.is_folder or contents.all):
            raise Location(contents.given.path).not_found()
        return replace(contents.given, kind=self.kind)  # Its reader will say what is missing.

    def at_prefix(self, given: Found) -> Found | None:
        """Return what goes by a path that is itself no file, folder or pattern."""
        return None

    def protect(self, target: Location, writer: Writer, source: Found) -> None:
        """Refuse a target whose writing would break something of this kind, even if the caller forces it."""
        return None

    def check_conversion(self, found: Found, target: Location, writer: Writer, job: Job) -> None:
        """Tell the job of any part of a source of this kind that is not in what the writer is given."""
        return None

    def shadowed(self, target: Location, writer: Writer, job: Job) -> list[Location]:
        """Return the files of this kind that writing a target would remove, or hide from their readers."""
        return []

    @abc.abstractmethod
    def describe(self, found: Found, job: Job) -> Summary: ...

    @abc.abstractmethod
    def verify(self, found: Found, checking: Checking) -> None:
        """Read every byte. Raise a fault, or tell `checking` of it and go on."""

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        """Iterate over its parsed messages, elements or rows."""
        wanted = "a tensor" if "tensors" in self.reads else "one thing in it"
        raise UsageError(f"name {wanted} to read", path=found.path)

    def message(self, found: Found, job: Job) -> Message:
        """Load the one message that it is."""
        raise NotImplementedError

    def messages(self, found: Found, job: Job) -> Iterator[bytes]:
        """Iterate over its messages without parsing them."""
        raise NotImplementedError

    def rows(self, found: Found, job: Job) -> Any:
        """Return its rows as an Arrow RecordBatchReader."""
        raise NotImplementedError

    def tensors(self, found: Found, job: Job) -> TensorSet:
        raise UsageError(f"it holds {self.kind}, and so has no tensors by name", path=found.path)

    def among(self, found: list[Found]) -> list[Found]:
        return [each for each in found if each.kind == self.kind]


class ShardedFormat(Format):
    """A format whose files make one dataset, where a folder or pattern has nothing else."""

    def choose(self, contents: Contents) -> Found | None:
        known = [found for found in contents.all if found.kind or found.faults]
        if not known or known != self.among(known):
            return None
        if not all(contents.walk.match_for(places(found)[0]) for found in known):
            return None  # Some lie in other folders, which are other datasets.
        try:
            dataset = _datasets.select(contents.walk, self.kind, contents.all)
        except UsageError:  # There are several, so it is only a folder.
            return None
        return dataset if dataset.files else None

    def at(self, contents: Contents) -> Found:
        dataset = _datasets.select(contents.walk, self.kind, contents.all)
        if not dataset.files:
            raise Location(contents.given.path).not_found(f"No {self.kind} file in")
        return dataset


def is_descriptor(target: Location) -> bool:
    """Tell whether a path stands for a stream that the process already has open, such as its standard output."""
    return target.text == STDOUT or bool(
        re.fullmatch(r"/dev/(?:stdout|stderr|fd/\d+)|/proc/self/fd/\d+", target.text)
    )


def folders_between(found: Found, contents: Contents) -> list[str]:
    """Return the folders that lead from the given one to a result's first file."""
    first = Location(found.files[0] if found.files else found.path)
    return first.relative_to(Location(contents.given.path)).split("/")[:-1]
