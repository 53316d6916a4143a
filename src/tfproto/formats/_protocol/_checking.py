"""The state of one `verify`, and the checks that several kinds share."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tfproto._io._location import Location
from tfproto.errors import ChecksumError, DecodeError, Error, UnsupportedError, UsageError
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._protocol._finite import NonFinite
from tfproto.formats._protocol._progress import Meter
from tfproto.formats._protocol._tensor_sets import TensorSet, scan_each

MOST_LISTED = 10
"""Where each fault of a kind may be worth a look, as with tensors that fail their checksums, this many are listed."""


class AlikeFaults:
    """Lists the first faults that have one cause in one file, and counts the rest.

    Args:
        unit: What each fault is about, such as "tensor".
    """

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._listed: dict[object, list[Error]] = defaultdict(list)
        self._unlisted: Counter[object] = Counter()
        self._in_order: list[Error] = []

    def add(self, error: Error, most: float, name: str = "") -> None:
        """Add a fault. Its numbers, and the `name` of what it is about, are no part of its cause."""
        cause = type(error), error.path, re.sub(r"[0-9,]+", "", error.reason.replace(repr(name), ""))
        if len(self._listed[cause]) < most:
            self._listed[cause].append(error.with_traceback(None))
            self._in_order.append(error)
        else:
            self._unlisted[cause] += 1

    def faults(self) -> list[Error]:
        for cause, count in self._unlisted.items():
            units = self._unit if count == 1 else f"{self._unit}s"
            self._listed[cause][-1].reason += f"; the same goes for {count:,} more {units}"
        self._unlisted.clear()
        return self._in_order


class Checking:
    """Collects faults, so that one does not hide the next.

    Attributes:
        finite: Whether a NaN or an infinity is a fault.
        files: Those that were read.
        skipped: Those that were not, with the reason.
        prefixes: The checkpoints that were read, since a model or a state file may lead to one again.
    """

    def __init__(self, meter: Meter, finite: bool) -> None:
        self.meter = meter
        self.files: dict[str, None] = {}
        self.skipped: dict[str, str] = {}
        self.prefixes: set[Location] = set()
        self.faults: dict[str, Error | OSError] = {}  # By message, since one cause may be met many times.
        self.finite = finite

    def fault(self, error: Error | OSError) -> None:
        # A traceback would keep its frames' buffers alive.
        self.faults.setdefault(str(error), error.with_traceback(None))

    def merge(self, other: Checking) -> None:
        """Take in what was found on another thread."""
        self.files |= other.files
        self.skipped |= other.skipped
        self.faults |= other.faults

    @contextmanager
    def caught(self, path: str, files: Iterable[str] = ()) -> Iterator[None]:
        """Go on after a fault at a path. If what is there is sound but unsupported, its files are skipped."""
        try:
            yield
        except UsageError:
            raise
        except UnsupportedError as error:
            self.skipped |= dict.fromkeys(files or [path], error.reason)
        except Error as error:
            self.fault(error.at(path))
        except OSError as error:
            self.fault(error)

    def report(self, found: NonFinite | AlikeFaults) -> None:
        for fault in found.faults():
            self.fault(fault)

    def read_tensors(self, tensors: TensorSet, path: str) -> None:
        """Read every tensor. One cause that spoils many, as a cut file does, is reported once with their count."""
        alike = AlikeFaults("tensor")

        def note(name: str, error: Error | OSError) -> None:
            if isinstance(error, DecodeError):
                alike.add(error.at(path), MOST_LISTED if isinstance(error, ChecksumError) else 1, name)
                return
            with self.caught(path):
                raise error

        infos = {}
        for name in tensors:
            try:
                infos[name] = tensors.info(name)
            except Error as error:
                note(name, error)
        for name, runs in scan_each(tensors, infos):
            try:
                self._read_tensor(name, runs, path)
            except (Error, OSError) as error:
                note(name, error)
        self.report(alike)

    def _read_tensor(self, name: str, runs: Iterator[Array], path: str) -> None:
        non_finite = NonFinite()
        for run in runs:
            self.meter.add(run.nbytes)
            if self.finite:
                non_finite.add(f"tensor {name!r}", run, path)
        self.report(non_finite)
