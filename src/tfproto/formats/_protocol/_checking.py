"""The state of one `verify`, and the checks that several kinds share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from tfproto._io._location import Location
from tfproto.errors import Error, UnsupportedError, UsageError
from tfproto.formats._arrays import _dtypes
from tfproto.formats._protocol._progress import Meter
from tfproto.formats._protocol._tensor_sets import TensorSet


class Checking:
    """Collects faults, so that one does not hide the next.

    Attributes:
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
        self._finite = finite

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

    def read_tensors(self, tensors: TensorSet, path: str) -> None:
        for name in tensors:
            with self.caught(path):
                dtype = tensors.info(name).dtype
                is_watched = self._finite and ("float" in dtype or "complex" in dtype)
                nans = infinite = 0
                for run in tensors.scan(name):
                    self.meter.add(run.nbytes)
                    if is_watched:
                        values = run.astype(np.float32) if _dtypes.BY_NAME[dtype].is_narrow else run
                        nans += int(np.count_nonzero(np.isnan(values)))
                        infinite += int(np.count_nonzero(np.isinf(values)))
                if nans or infinite:
                    raise Error(f"tensor {name!r} is not finite: {nans:,} NaN and {infinite:,} infinite")
