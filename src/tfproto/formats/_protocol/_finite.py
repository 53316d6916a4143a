"""Count the NaNs and infinities that `verify(finite=True)` looks for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tfproto.errors import Error
from tfproto.formats._arrays import _dtypes
from tfproto.formats._arrays._dtypes import Array


@dataclass
class _Count:
    """The totals of one subject, and the place of its first value that is not finite."""

    path: object
    index: int | None
    step: int | None
    nans: int = 0
    infinities: int = 0


class NonFinite:
    """Gives one fault for each tensor, feature or tag, however many of its values are not finite."""

    def __init__(self) -> None:
        self._counts: dict[str, _Count] = {}

    def add(
        self, subject: str, values: Array, path: object, *, index: int | None = None, step: int | None = None
    ) -> None:
        """Count some more values, of any dtype, of a subject such as "feature 'x'"."""
        dtype = _dtypes.of_numpy(values.dtype)
        if "float" not in dtype.name and "complex" not in dtype.name:
            return
        if dtype.is_narrow:
            values = values.astype(np.float32)
        if np.isfinite(values).all():
            return
        count = self._counts.setdefault(subject, _Count(path, index, step))
        count.nans += int(np.count_nonzero(np.isnan(values)))
        count.infinities += int(np.count_nonzero(np.isinf(values)))

    def faults(self) -> list[Error]:
        faults = []
        for subject, count in self._counts.items():
            reason = f"{subject} is not finite: {count.nans:,} NaN and {count.infinities:,} infinite"
            if count.step is not None:
                reason += f", first at step {count.step}"
            elif count.index is not None:
                reason += ", first in this record"
            faults.append(Error(reason, path=count.path, index=count.index))
        return faults
