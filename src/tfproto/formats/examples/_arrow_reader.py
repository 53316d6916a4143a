"""Read Examples as Arrow record batches. The kernel fills Arrow's own buffers, so nothing is converted."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from tfproto._io import _files, _streams
from tfproto._io._location import Location, is_path
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, require_extra
from tfproto.formats._recordio._record_runs import Sources
from tfproto.formats._recordio._window import CHUNK
from tfproto.formats._rows._pyarrow import pyarrow
from tfproto.formats.examples import _columns, _sources
from tfproto.formats.examples._batches import Fixed, Variable, wants_of
from tfproto.formats.examples._columns import FEATURES, ONLY_FEATURES, Column, RowError
from tfproto.formats.examples._features import BYTES, DTYPES, KINDS, TEXT


def read_arrow(
    paths: Sources,
    features: Mapping[str, Fixed | Variable] | None = None,
    *,
    batch_size: int = 1024,
    max_size: int = MAX_SIZE,
) -> pyarrow.RecordBatchReader:
    """Stream TFRecord files of Examples as Arrow, for pyarrow, polars, pandas or DuckDB. Needs the extra `arrow`.

    A `Variable` or inferred feature is a `large_list` column, and null where the feature is missing. A scalar
    `Fixed` is a flat column, and any other has a `fixed_size_list` for each dimension. Strings are `large_binary`,
    and text is `large_string`.

    Args:
        paths: Anything that `records.read` takes.
        features: What to read. By default every feature, sorted by name. Since the last record may bring a new
            one, the files are then read through once by this call, and a pipe is copied to a temporary file.
        batch_size: The records in each batch. The last, and one before an error, may have fewer.
        max_size: The most bytes that one record may have.

    Raises:
        DecodeError: From the reader, when a file is damaged, or a feature is missing or has the wrong
            length or type.
        UsageError: From the reader, when every feature was asked for, and a record also has feature lists.

    Example:
        >>> from tfproto.formats import examples
        >>> examples.write("memory://arrow/a.tfrecord", {"label": [1, 2], "tags": [["a", "b"], None]})
        2
        >>> examples.read_arrow("memory://arrow/a.tfrecord").read_all().to_pydict()
        {'label': [[1], [2]], 'tags': [[b'a', b'b'], None]}
    """
    require_extra("arrow", "pyarrow")
    _sources.check_batch_size(batch_size)
    wants = None if features is None else wants_of(features)
    dataset = _sources.Dataset(paths, max_size, wants)
    with ExitStack() as stack:
        kinds: dict[str, int] = {}
        if features is None:
            dataset.sources = [
                each if _sources.can_read_twice(each) else _spooled(each, stack) for each in dataset.sources
            ]
            kinds = dataset.kinds()
            types = {name: pyarrow.large_list(_value_type(kind)) for name, kind in kinds.items()}
        else:
            types = {name: _type_of(spec) for name, spec in features.items()}
        copies = stack.pop_all()
    table = _Table(types, kinds, wants)
    weakref.finalize(table, copies.close)

    def batches() -> Iterator[Any]:
        with copies:
            yield from dataset.parsed(batch_size, table)

    return pyarrow.RecordBatchReader.from_batches(table.schema, batches())


def _spooled(source: Any, stack: ExitStack) -> Any:
    copy: Any = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with _files.reading(source) as stream:
        copy.writelines(_streams.Reader(stream).chunks(lambda: CHUNK))
    copy.seek(0)
    copy.raw.name = Location(source) if is_path(source) else _streams.name_of(source)  # For errors.
    return copy


def _value_type(kind: int) -> Any:
    return (
        pyarrow.large_binary()
        if kind == BYTES
        else pyarrow.type_for_alias(DTYPES[kind].name if kind else "null")
    )


def _type_of(spec: Fixed | Variable) -> Any:
    nested = pyarrow.large_string() if spec.dtype == TEXT else _value_type(KINDS[spec.dtype])
    if isinstance(spec, Variable):
        return pyarrow.large_list(nested)
    for size in reversed(spec.shape):
        nested = pyarrow.list_(nested, size)
    return nested


class _Table:
    """Turns groups of records into batches of one schema."""

    def __init__(
        self, types: dict[str, Any], kinds: dict[str, int], wants: list[_columns.Want] | None
    ) -> None:
        self.schema = pyarrow.schema(types)
        self._types, self._kinds, self._wants = types, kinds, wants
        self._layout = ONLY_FEATURES if wants is None else FEATURES

    def locate(self, records: list[bytes]) -> Any:
        return _columns.find_values(records, self._wants, self._layout, arrow=True)

    def parse(self, records: list[bytes], located: Any = None) -> Any:
        size = len(records)
        columns = _columns.decode(
            records, self._wants, self._layout, known=self._kinds, arrow=True, located=located
        )
        nulls = {
            kind: pyarrow.nulls(size, pyarrow.large_list(_value_type(kind)))
            for kind in {*self._kinds.values()}
        }
        arrays = {name: nulls[kind] for name, kind in self._kinds.items()}
        for name, column in columns.items():
            if column.kind and self._wants is None and not self._kinds.get(name):
                row = next(row for row, record in enumerate(records) if _columns.kinds_in([record]).get(name))
                raise RowError(
                    row, DecodeError(f"feature {name!r} is new: the file changed while it was read")
                )
            if column.kind:
                arrays[name] = _array(column, self._types[name], size)
        if not arrays:  # This is the only way to have rows without columns.
            return pyarrow.RecordBatch.from_struct_array(pyarrow.array([{}] * size, pyarrow.struct([])))
        return pyarrow.RecordBatch.from_arrays(list(arrays.values()), schema=self.schema)


def _array(column: Column, arrow_type: Any, size: int) -> Any:
    wrap, from_buffers = pyarrow.py_buffer, pyarrow.Array.from_buffers
    if isinstance(arrow_type, pyarrow.LargeListType):
        assert column.splits is not None
        values = _array(column._replace(validity=None), arrow_type.value_type, int(column.splits[-1]))
        return from_buffers(arrow_type, size, [wrap(column.validity), wrap(column.splits)], children=[values])
    if column.validity is not None:
        present = column.present()
        rows = _array(column._replace(validity=None), arrow_type, int(present.sum()))
        return rows.take(pyarrow.array(present.cumsum() - 1, mask=~present))
    if isinstance(arrow_type, pyarrow.FixedSizeListType):
        values = _array(column, arrow_type.value_type, size * arrow_type.list_size)
        return from_buffers(arrow_type, size, [None], children=[values])
    if column.offsets is None:
        return from_buffers(arrow_type, size, [None, wrap(column.values)])
    return from_buffers(arrow_type, size, [None, wrap(column.offsets), wrap(column.values)])
