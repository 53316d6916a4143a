"""The state of one `verify`, and the checks that several kinds share."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tfproto._io._location import Location
from tfproto.errors import ChecksumError, DecodeError, Error, UnsupportedError, UsageError
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._protocol._finite import NonFinite
from tfproto.formats._protocol._progress import Meter
from tfproto.formats._protocol._tensor_sets import TensorSet, scan_each

_MOST_CHECKSUMS = 10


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

    def report(self, found: NonFinite) -> None:
        for fault in found.faults():
            self.fault(fault)

    def read_tensors(self, tensors: TensorSet, path: str) -> None:
        """Read every tensor. One cause that spoils many, as a cut file does, is reported once with their count."""
        alike: dict[object, list[DecodeError]] = defaultdict(list)

        def note(name: str, error: Error | OSError) -> None:
            if isinstance(error, DecodeError):
                cause = re.sub(r"[0-9,]+", "", error.reason.replace(repr(name), ""))
                alike[type(error), error.at(path).path, cause].append(error.with_traceback(None))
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

        for errors in alike.values():
            # A few changed bytes in different tensors are different faults.
            listed = errors[: _MOST_CHECKSUMS if isinstance(errors[0], ChecksumError) else 1]
            if more := len(errors) - len(listed):
                listed[-1].reason += f"; the same goes for {more:,} more tensor{'s' if more > 1 else ''}"
            for error_to_list in listed:
                self.fault(error_to_list)

    def _read_tensor(self, name: str, runs: Iterator[Array], path: str) -> None:
        non_finite = NonFinite()
        for run in runs:
            self.meter.add(run.nbytes)
            if self.finite:
                non_finite.add(f"tensor {name!r}", run, path)
        self.report(non_finite)
