"""The state of one `verify`, and the checks that several kinds share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tfproto._io._location import Location
from tfproto.errors import Error, UnsupportedError, UsageError
from tfproto.formats._protocol._finite import NonFinite
from tfproto.formats._protocol._progress import Meter
from tfproto.formats._protocol._tensor_sets import TensorSet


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
        for name in tensors:
            with self.caught(path):
                found = NonFinite()
                for run in tensors.scan(name):
                    self.meter.add(run.nbytes)
                    if self.finite:
                        found.add(f"tensor {name!r}", run, path)
                self.report(found)
