"""Read Examples as a Dask DataFrame, with one partition for each part of `records.split`."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping
from typing import Any

from tfproto._io._location import AnyPath
from tfproto._wire import MAX_SIZE
from tfproto.errors import require_extra
from tfproto.formats import records
from tfproto.formats.examples._arrow_reader import arrow_reader
from tfproto.formats.examples._batches import Fixed, Variable
from tfproto.formats.examples._columns import ONLY_FEATURES, Decoder
from tfproto.formats.examples._sources import Dataset

_BATCH_SIZE = 8192


def read_dask(
    paths: AnyPath | Iterable[AnyPath],
    features: Mapping[str, Fixed | Variable] | None = None,
    *,
    part_size: int = 128 << 20,
    max_size: int = MAX_SIZE,
) -> Any:
    """Return TFRecord files of Examples as a Dask DataFrame. Needs the extra `dask`.

    Every partition has the columns and Arrow types that `read_arrow` gives for the whole dataset. Each worker
    opens the files itself, so the paths must mean the same to all of them.

    Args:
        paths: A path, URL, pattern or folder of shards, or a list of them.
        features: The columns to read, as for `read_arrow`. Without it, this call has Dask's workers read the
            files through once, to find every feature.
        part_size: About how many stored bytes each partition has. A compressed file is always one partition.
        max_size: The most bytes that one record may have.

    Returns:
        A `dask.dataframe.DataFrame`. Errors in the data are raised when it is computed.

    Raises:
        FileNotFoundError: There are no record files.
        UsageError: A folder holds several datasets.

    Example:
        >>> from tfproto.formats import examples
        >>> examples.write("memory://dask/train", {"label": [1, 2, 3]}, shards=2)
        3
        >>> frame = examples.read_dask("memory://dask/train", {"label": examples.Fixed("int64")})
        >>> frame.npartitions, int(frame["label"].sum().compute())
        (2, 6)
    """
    require_extra("dask", "dask", "pandas", "pyarrow")
    parts = records.split(paths, part_size=part_size)
    kinds = _kinds_of_all(parts, max_size) if features is None else None
    reader = _PartReader(features, kinds, max_size)
    dataframe = importlib.import_module("dask.dataframe")
    empty = reader([])
    if not parts:
        return dataframe.from_pandas(empty, npartitions=1)
    return dataframe.from_map(reader, parts, meta=empty, label="read-examples", enforce_metadata=False)


class _PartReader:
    """Reads one part as a pandas DataFrame. Dask sends it to the workers."""

    def __init__(
        self, features: Mapping[str, Fixed | Variable] | None, kinds: dict[str, int] | None, max_size: int
    ) -> None:
        self._features = None if features is None else dict(features)
        self._kinds = kinds
        self._max_size = max_size

    def __call__(self, part: records.Part | list[records.Part]) -> Any:
        table = arrow_reader(part, self._features, _BATCH_SIZE, self._max_size, self._kinds).read_all()
        # NumPy's types would differ from part to part: integers with a null among them become floats.
        return table.to_pandas(types_mapper=importlib.import_module("pandas").ArrowDtype)


def _kinds_of_all(parts: list[records.Part], max_size: int) -> dict[str, int]:
    """Return the kind of every feature, sorted by name. A part may lack a feature that the others have."""
    dask = importlib.import_module("dask")
    tasks = [dask.delayed(_kinds_in)(dask.delayed(part, traverse=False), max_size) for part in parts]
    kinds: dict[str, int] = {}
    for of_part in dask.compute(*tasks):
        for name, kind in of_part.items():
            kinds[name] = kinds.get(name) or kind
    return dict(sorted(kinds.items()))


def _kinds_in(part: records.Part, max_size: int) -> dict[str, int]:
    return Dataset(part, max_size, Decoder(None, ONLY_FEATURES, {})).kinds()
