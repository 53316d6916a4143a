"""Take the tables and series of pyarrow, polars and pandas by way of Arrow, as columns that can be written."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfproto.formats._rows import _frames
from tfproto.formats._rows._frames import about_column
from tfproto.formats._rows._pyarrow import pyarrow
from tfproto.formats.examples._columns import Column, arrow_form, splits_of
from tfproto.formats.examples._features import BYTES, NO_KIND, stored_values

_ROWS, _BYTES = 1 << 14, 1 << 18  # The most of a column that is worth converting at once.
_STRING_TYPES = re.compile(r"(large_|fixed_size_)?(string|binary)(_view|\[\d+\])?")


def library_of(value: object) -> str:
    packages = (cls.__module__.partition(".")[0] for cls in type(value).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow")), "")


def reader_of(data: Any) -> Any:
    if isinstance(data, pyarrow.RecordBatchReader):  # Its own errors would not survive the C interface.
        return data
    if (library := library_of(data)) not in ("pandas", "polars"):
        return pyarrow.RecordBatchReader.from_stream(data)
    if not hasattr(data, "columns"):
        raise TypeError("expected a table, not a series; pass it in a dict, under the name of its feature")

    def converted(name: Any, series: Any) -> Any:  # A column at a time, so that a refusal can name it.
        with about_column(str("index" if name is None else name)):
            return arrow_of(series)

    series = list((data if library == "pandas" else data.to_dict()).items())
    labels = data.index.names if library == "pandas" else ()
    levels = [(name, converted(name, data.index.get_level_values(n))) for n, name in enumerate(labels)]
    table = pyarrow.table([converted(*each) for each in series], [str(name) for name, _ in series])
    return _frames.with_levels(table, levels).to_reader()


def arrow_of(series: Any) -> Any:
    library = library_of(series)
    if hasattr(series, "columns"):
        raise TypeError("it is a whole table")
    if library == "pandas" and series.dtype == object:
        # Left to itself, Arrow would also take a NaN inside a list of floats for a null.
        return pyarrow.array(series.to_numpy(), mask=np.asarray(series.isna()), from_pandas=False)
    if library == "polars" and "Object" in str(series.dtype):  # It would export their addresses.
        raise TypeError("an Example cannot hold Python objects")
    if isinstance(series, (pyarrow.Array, pyarrow.ChunkedArray)):
        return series
    if library == "pandas" or hasattr(series, "__arrow_c_array__"):
        return pyarrow.array(series)
    return pyarrow.chunked_array(series)


def regrouped(reader: Any) -> Iterator[Any]:
    """Yield tables of a middling size: converting a column has a fixed cost, and may make a copy."""
    waiting, rows, size = [], 0, 0
    for batch in reader:
        for start in range(0, batch.num_rows, _ROWS):
            waiting.append(batch.slice(start, _ROWS))
            rows, size = rows + waiting[-1].num_rows, size + batch.get_total_buffer_size()
            if rows >= _ROWS or size >= _BYTES * len(reader.schema):
                yield pyarrow.Table.from_batches(waiting)
                waiting, rows, size = [], 0, 0
    if waiting:
        yield pyarrow.Table.from_batches(waiting)


def _is_wrapped(arrow_type: Any) -> bool:
    return isinstance(arrow_type, (pyarrow.DictionaryType, pyarrow.FixedShapeTensorType))


def _is_list(arrow_type: Any) -> bool:
    return hasattr(arrow_type, "value_field") and not isinstance(arrow_type, pyarrow.MapType)


def _is_string(arrow_type: Any) -> bool:
    return bool(_STRING_TYPES.fullmatch(str(arrow_type)))


def check_type(whole: Any) -> None:
    """Lists may nest only where they have fixed sizes, which whoever reads them can give as a shape."""
    inner, is_in_list = whole, False
    while _is_wrapped(inner) or _is_list(inner):
        if _is_list(inner):
            if is_in_list and not isinstance(inner, pyarrow.FixedSizeListType):
                break
            is_in_list = True
        inner = inner.value_type
    if not (_is_string(inner) or re.fullmatch(r"null|bool|u?int\d+|(half)?float|double", str(inner))):
        raise TypeError(
            f"an Example cannot hold {whole}; cast it to integers, floats, strings or lists of them"
        )


def _unwrapped(array: Any) -> Any:
    """Return the same values in a form that Arrow's functions all take, with any strings as `large_binary`."""
    if isinstance(array.type, pyarrow.DictionaryType):
        return _unwrapped(array.dictionary).take(array.indices)
    if _is_string(array.type):
        return array.cast(pyarrow.large_binary())
    if not _is_wrapped(array.type):
        return array
    shape, axes, storage = array.type.shape, array.type.permutation, array.storage
    if not axes or axes == sorted(axes):
        return storage
    if axes != np.argsort(axes).tolist():  # from_numpy_ndarray writes the inverse of what the standard says.
        raise ValueError(
            f"pyarrow and Arrow's standard disagree on the order that the permutation {axes} means; "
            "make the column from a C-contiguous array"
        )
    size = math.prod(shape)
    starts = (storage.offset + np.arange(len(array))) * size
    values = storage.values.take(np.add.outer(starts, np.arange(size).reshape(shape).transpose(axes)).ravel())
    return pyarrow.FixedSizeListArray.from_arrays(values, size, mask=storage.is_null())


def from_arrow(array: Any, may_round: bool = False) -> Column:
    import pyarrow.compute as compute

    check_type(array.type)
    parts = [array] if isinstance(array, pyarrow.Array) else array.chunks or [array.combine_chunks()]
    chunks = list(map(_unwrapped, parts))
    array = chunks[0] if len(chunks) == 1 else pyarrow.concat_arrays(chunks)
    present = array.is_valid().to_numpy(zero_copy_only=False)
    if _is_list(array.type):
        counts = np.zeros(len(array), np.int64)
        counts[present] = compute.list_value_length(array).drop_null().to_numpy()
        array = _unwrapped(array.flatten())
        while _is_list(array.type) and not array.null_count:
            counts *= array.type.list_size
            array = _unwrapped(array.flatten())
        if array.null_count:
            raise ValueError("an Example cannot hold a null inside a list; drop or fill those")
    else:
        counts, array = present, array.drop_null()
    splits, validity = splits_of(counts), np.packbits(present, bitorder="little")
    if pyarrow.types.is_null(array.type) or not present.any():
        return Column(NO_KIND, np.empty(0), splits, None, validity)
    if not _is_string(array.type):
        return arrow_form(*stored_values(array.to_numpy(zero_copy_only=False), may_round), splits, present)
    if not len(array):
        return arrow_form(BYTES, np.empty(0, object), splits, present)
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    return Column(BYTES, np.frombuffer(data or b"", np.uint8), splits, bounds, validity)
