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
from tfproto.formats._finding._shards import Shard
from tfproto.formats._reading._record_runs import Sources
from tfproto.formats._recordio._window import CHUNK
from tfproto.formats._rows._pyarrow import pyarrow
from tfproto.formats.examples import _sources
from tfproto.formats.examples._batches import Fixed, Variable, wants_of
from tfproto.formats.examples._columns import FEATURES, ONLY_FEATURES, Column, Decoder, RowError
from tfproto.formats.examples._features import KINDS, TEXT
from tfproto.formats.examples._grouping import Grouping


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

    The arguments and errors are as for `read_batches`, and errors in the data come from the reader. Without
    `features` it is this call that reads the files through, and a pipe is first copied to a temporary file.

    Example:
        >>> from tfproto.formats import examples
        >>> examples.write("memory://arrow/a.tfrecord", {"label": [1, 2], "tags": [["a", "b"], None]})
        2
        >>> examples.read_arrow("memory://arrow/a.tfrecord").read_all().to_pydict()
        {'label': [[1], [2]], 'tags': [[b'a', b'b'], None]}
    """
    return arrow_reader(paths, features, batch_size, max_size)


def arrow_reader(
    paths: Sources,
    features: Mapping[str, Fixed | Variable] | None,
    batch_size: int,
    max_size: int,
    known_kinds: Mapping[str, int] | None = None,
) -> pyarrow.RecordBatchReader:
    """Do the work of `read_arrow`. Given the kinds of the features, there is no need to look for them first."""
    require_extra("arrow", "pyarrow")
    _sources.check_batch_size(batch_size)
    kinds = dict(known_kinds or {})
    wants = None if features is None else wants_of(features)
    decoder = Decoder(wants, ONLY_FEATURES if wants is None else FEATURES, kinds, arrow=True)
    dataset = _sources.Dataset(paths, max_size, decoder)
    with ExitStack() as stack:
        if features is None:
            if known_kinds is None:
                dataset.sources = [_rereadable(each, stack) for each in dataset.sources]
                kinds.update(dataset.kinds())
            types = {name: pyarrow.large_list(_value_type(kind)) for name, kind in kinds.items()}
        else:
            types = {name: _type_of(spec) for name, spec in features.items()}
        copies = stack.pop_all()
    schema = pyarrow.schema(types)

    def finish(columns: dict[str, Column], records: list[bytes]) -> Any:
        size = len(records)
        nulls = {
            kind: pyarrow.nulls(size, pyarrow.large_list(_value_type(kind))) for kind in {*kinds.values()}
        }
        arrays = {name: nulls[kind] for name, kind in kinds.items()}
        for name, column in columns.items():
            if column.kind and wants is None and not kinds.get(name):
                reason = f"feature {name!r} is new: the file changed while it was read"
                raise RowError(int(column.present().argmax()), DecodeError(reason))
            if column.kind:
                arrays[name] = _array(column, types[name], size)
        if not arrays:  # This is the only way to have rows without columns.
            return pyarrow.RecordBatch.from_struct_array(pyarrow.array([{}] * size, pyarrow.struct([])))
        return pyarrow.RecordBatch.from_arrays(list(arrays.values()), schema=schema)

    def batches() -> Iterator[Any]:
        with copies:
            yield from dataset.parsed(
                Grouping(batch_size, decoder, finish, None if wants is None else _joined)
            )

    weakref.finalize(finish, copies.close)
    return pyarrow.RecordBatchReader.from_batches(schema, batches())


def _joined(batches: list[Any]) -> Any:
    rows = pyarrow.concat_arrays([batch.to_struct_array() for batch in batches])
    return pyarrow.RecordBatch.from_struct_array(rows)


def _rereadable(source: Any, stack: ExitStack) -> Any:
    if _sources.can_read_twice(source):
        return source
    source = source.file if isinstance(source, Shard) else source
    copy: Any = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with _files.reading(source) as stream:
        copy.writelines(_streams.Reader(stream).chunks(lambda: CHUNK))
    copy.seek(0)
    copy.raw.name = Location(source) if is_path(source) else _streams.name_of(source)  # For errors.
    return copy


def _value_type(kind: int) -> Any:
    return pyarrow.type_for_alias(("null", "large_binary", "float32", "int64")[kind])


def _type_of(spec: Fixed | Variable) -> Any:
    nested = pyarrow.large_string() if spec.dtype == TEXT else _value_type(KINDS[spec.dtype])
    if isinstance(spec, Variable):
        return pyarrow.large_list(nested)
    for size in reversed(spec.shape):
        nested = pyarrow.list_(nested, size)
    return nested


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
