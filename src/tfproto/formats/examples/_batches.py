"""Read Examples in batches of NumPy columns, by the rules of `tf.io.parse_example`."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tfproto._wire import MAX_SIZE
from tfproto.formats._arrays import _dtypes
from tfproto.formats._arrays._coercion import about, as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._recordio._record_runs import Sources
from tfproto.formats.examples import _columns, _sources
from tfproto.formats.examples._columns import (
    FEATURE_LISTS,
    FEATURES,
    ONLY_FEATURES,
    STEPS,
    Column,
    RowError,
    Want,
)
from tfproto.formats.examples._features import BYTES, DTYPES, KINDS, TEXT, feature_of
from tfproto.formats.tensors import Ragged

_MANY_FEATURES = 1000


def _feature_dtype(dtype: Any) -> str:
    if isinstance(dtype, str) and dtype == TEXT:
        return TEXT
    name = "float32" if dtype is float else _dtypes.given(dtype).name
    if name not in KINDS:
        raise ValueError(f"an Example holds int64, float32 or string values, not {name}")
    return name


class Fixed:
    """A feature with the same number of values in each record. Its column is an array.

    Args:
        dtype: "int64", "float32" or "string", or NumPy's, TensorFlow's or Python's type for one. "text" is
            strings that must be UTF-8, and come as `str`.
        shape: The shape of one record's values.
        default: The values for a record that lacks the feature, or one value for all of them.
        nullable: In place of a default, give a null in Arrow. In NumPy the column is then a masked array.

    Raises:
        ValueError: An Example cannot hold the dtype, or the default does not fit the dtype and shape.

    Example:
        >>> from tfproto.formats import examples
        >>> examples.parse([b""], {"xy": examples.Fixed("int64", [2], default=-1)})["xy"].tolist()
        [[-1, -1]]
    """

    nullable = False  # Stored pickles may not have it.

    def __init__(
        self, dtype: Any, shape: int | Iterable[int] = (), default: Any = None, *, nullable: bool = False
    ) -> None:
        self.dtype, self.nullable = _feature_dtype(dtype), nullable
        self.shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        if min(self.shape, default=0) < 0:
            raise ValueError(f"a Fixed shape must be fully known, not {self.shape}; use Variable")
        self.default: Array | None = None
        if default is not None:
            with about("default"):
                if nullable:
                    raise ValueError("a nullable feature has none")
                array = as_array(default, DTYPES[KINDS[self.dtype]])[0]
                self.default = array.reshape(self.shape) if array.ndim else np.broadcast_to(array, self.shape)

    def __repr__(self) -> str:
        if_missing = "nullable=True" if self.nullable else f"default={self.default!r}"
        return f"Fixed({self.dtype!r}, {self.shape}, {if_missing})"


class Variable:
    """A feature with any number of values in each record, none if it is missing. Its column is a `Ragged`.

    Args:
        dtype: "int64", "float32" or "string", or NumPy's, TensorFlow's or Python's type for one. "text" is
            strings that must be UTF-8, and come as `str`.

    Raises:
        ValueError: An Example cannot hold the dtype.

    Example:
        >>> from tfproto.formats import examples
        >>> record = examples.from_dict({"ids": [4, 5]}).to_bytes()
        >>> examples.parse([record, b""], {"ids": examples.Variable("int64")})["ids"].to_list()
        [[4, 5], []]
    """

    def __init__(self, dtype: Any) -> None:
        self.dtype = _feature_dtype(dtype)

    def __repr__(self) -> str:
        return f"Variable({self.dtype!r})"


def wants_of(features: Mapping[str, Fixed | Variable], argument: str = "features") -> list[Want]:
    """Check a caller's features, and return them as the decoder takes them."""
    if not isinstance(features, Mapping):
        raise TypeError(
            f"{argument} maps names to Fixed or Variable; it cannot be a {type(features).__name__}"
        )
    wants = []
    for name, spec in features.items():
        if not isinstance(name, str) or not isinstance(spec, (Fixed, Variable)):
            raise TypeError(f"{argument} maps names to Fixed or Variable, not {name!r} to {spec!r}")
        kind, width = KINDS[spec.dtype], math.prod(spec.shape) if isinstance(spec, Fixed) else None
        default = b"" if isinstance(spec, Variable) or spec.nullable else None
        if isinstance(spec, Fixed) and spec.default is not None:
            default = feature_of(kind, spec.default.reshape(-1).tolist()).SerializeToString()
        wants.append(Want(name.encode(), kind, width, default, spec.dtype == TEXT))
    return wants


def _as_specified(column: Column, spec: Fixed | Variable, size: int) -> Array | Ragged:
    if isinstance(spec, Variable):
        return Ragged._unchecked([column.splits], column.values)
    if not spec.nullable:
        return column.values.reshape(size, *spec.shape)
    present, filler = column.present(), {TEXT: "", "string": b""}.get(spec.dtype, 0)
    masked = np.ma.array(np.full((size, *spec.shape), filler, column.values.dtype), mask=True)
    masked[present] = column.values.reshape(present.sum(), *spec.shape)
    return masked


class _Inferred:
    """Every feature, as a `Ragged`. One that is new joins the later batches too, once it has a kind."""

    def __init__(self) -> None:
        self.kinds: dict[str, int] = {}
        self._blanks: dict[str, Ragged] = {}
        self._size = -1

    def batch(self, columns: dict[str, Column], size: int) -> dict[str, Any]:
        found = {name: column for name, column in columns.items() if column.kind}
        new = {name: found[name].kind for name in sorted(name for name in found if not self.kinds.get(name))}
        self.kinds.update(new)
        if len(self.kinds) <= _MANY_FEATURES:
            batch = {name: None if name in found else _blank(kind, size) for name, kind in self.kinds.items()}
        else:
            batch = dict(self._shared_blanks(new, size))
        batch.update(
            (name, Ragged._unchecked([column.splits], column.values)) for name, column in found.items()
        )
        return batch

    def _shared_blanks(self, new: dict[str, int], size: int) -> dict[str, Ragged]:
        """Where names never stop coming, most are absent from a batch, and must cost it next to nothing."""
        if size != self._size:
            self._size, new = size, self.kinds
        blanks = {kind: _blank(kind, size) for kind in DTYPES}
        for blank in blanks.values():
            blank.splits[0].flags.writeable = False
        self._blanks.update((name, blanks[kind]) for name, kind in new.items())
        return self._blanks


def _blank(kind: int, size: int) -> Ragged:
    return Ragged._unchecked([np.zeros(size + 1, np.int64)], np.empty(0, DTYPES[kind].numpy))


class _ColumnMaker:
    def __init__(
        self,
        features: Mapping[str, Fixed | Variable] | None,
        sequence_features: Mapping[str, Fixed | Variable] | None,
    ) -> None:
        self.wants = None if features is None else wants_of(features)
        self._step_wants = (
            None if sequence_features is None else wants_of(sequence_features, "sequence_features")
        )
        self._specs, self._step_specs = dict(features or {}), dict(sequence_features or {})
        self.inferred = _Inferred() if features is None else None
        self._layout = ONLY_FEATURES if features is None and sequence_features is None else FEATURES

    def locate(self, records: list[bytes]) -> Any:
        return _columns.find_values(records, self.wants, self._layout)

    def parse(self, records: list[bytes], located: Any = None) -> dict[str, Any]:
        known = self.inferred.kinds if self.inferred else None
        columns = _columns.decode(records, self.wants, self._layout, known=known, located=located)
        lists = None if self._step_wants is None else self._feature_lists(records, self._step_wants)
        if self.inferred:
            context = self.inferred.batch(columns, len(records))
        else:
            context = {
                name: _as_specified(columns[name], spec, len(records)) for name, spec in self._specs.items()
            }
        return context if lists is None else {"context": context, "feature_lists": lists}

    def _feature_lists(self, records: list[bytes], wants: list[Want]) -> dict[str, Ragged]:
        outer = [Want(want.key, BYTES, None, None if want.default is None else b"") for want in wants]
        serialized = _columns.decode(records, outer, FEATURE_LISTS)
        lists = {}
        for want, (name, spec) in zip(wants, self._step_specs.items(), strict=True):
            steps, splits = serialized[name].values.tolist(), serialized[name].splits
            assert splits is not None
            try:
                inner = _as_specified(_columns.decode(steps, [want], STEPS)[name], spec, len(steps))
            except RowError as fault:
                raise RowError(int(splits.searchsorted(fault.row, "right")) - 1, fault.error) from None
            if isinstance(inner, Ragged):
                lists[name] = Ragged._unchecked([splits, *inner.splits], inner.values)
            else:
                lists[name] = Ragged._unchecked([splits], inner)
        return lists


def parse(
    records: Iterable[bytes | bytearray | memoryview],
    features: Mapping[str, Fixed | Variable] | None = None,
    *,
    sequence_features: Mapping[str, Fixed | Variable] | None = None,
) -> dict[str, Any]:
    """Return the columns of serialized Examples, as one batch of `read_batches`.

    Args:
        records: The serialized Examples or SequenceExamples.
        features: What to read. By default every feature that these records have, each as a `Ragged`.
        sequence_features: The feature lists to read from SequenceExamples, as for `read_batches`.

    Raises:
        DecodeError: A record is malformed, or a feature is missing or has the wrong length or type.
            The error's `index` is the position of the record.
        UsageError: Every feature was asked for, and a record also has feature lists.

    Example:
        >>> from tfproto.formats import examples
        >>> rows = [examples.from_dict({"label": label}).to_bytes() for label in (3, 5)]
        >>> examples.parse(rows, {"label": examples.Fixed("int64")})["label"].tolist()
        [3, 5]
    """
    if isinstance(records, (str, bytes, bytearray, memoryview)):
        raise TypeError(
            "expected a list of serialized Examples; for one, use to_dict, and for a file read_batches"
        )
    parser = _ColumnMaker(features, sequence_features)
    rows = [record if type(record) is bytes else _record_bytes(record) for record in records]
    if parser.inferred:
        parser.inferred.kinds = dict(sorted(_columns.kinds_in(rows).items()))
    fault = None
    while True:
        try:
            batch = parser.parse(rows)
        except RowError as found:  # The rows before it may have a fault in a feature list.
            fault, rows = found, rows[: found.row]
            continue
        if fault:
            raise fault.error.at(index=fault.row)
        return batch


def _record_bytes(record: object) -> bytes:
    if not isinstance(record, (bytes, bytearray, memoryview)):
        raise TypeError(f"a serialized Example is bytes, not {type(record).__name__}")
    return bytes(memoryview(record))


def read_batches(
    paths: Sources,
    features: Mapping[str, Fixed | Variable] | None = None,
    *,
    sequence_features: Mapping[str, Fixed | Variable] | None = None,
    batch_size: int = 1024,
    max_size: int = MAX_SIZE,
) -> Iterator[dict[str, Any]]:
    """Iterate over TFRecord files of Examples, as dicts of columns. Batches run on from file to file.

    Args:
        paths: Anything that `records.read` takes.
        features: What to read. By default every feature, each as a `Ragged`; the files are then read through
            once beforehand, so that every batch has the same columns. A pipe cannot be, so there a feature
            joins the batches when it first has a type.
        sequence_features: The feature lists to read from SequenceExamples. Each `Fixed` or `Variable`
            describes one step, and gives a `Ragged` with a row of steps for each record. A batch is then
            `{"context": columns, "feature_lists": columns}`, where `features` describes the context.
        batch_size: The records in each batch. The last, and one before an error, may have fewer.
        max_size: The most bytes that one record may have.

    Raises:
        DecodeError: A file is damaged, or a feature is missing or has the wrong length or type.
        UsageError: Every feature was asked for, and a record also has feature lists.

    Example:
        >>> from tfproto.formats import examples
        >>> examples.write("memory://batches/a.tfrecord", {"label": [1, 2, 3]})
        3
        >>> features = {"label": examples.Fixed("int64")}
        >>> batches = examples.read_batches("memory://batches/a.tfrecord", features, batch_size=2)
        >>> [batch["label"].tolist() for batch in batches]
        [[1, 2], [3]]
    """
    _sources.check_batch_size(batch_size)
    parser = _ColumnMaker(features, sequence_features)
    return _surveyed_batches(parser, _sources.Dataset(paths, max_size, parser.wants), batch_size)


def _surveyed_batches(
    parser: _ColumnMaker, dataset: _sources.Dataset, batch_size: int
) -> Iterator[dict[str, Any]]:
    if parser.inferred and all(map(_sources.can_read_twice, dataset.sources)):
        parser.inferred.kinds = dataset.kinds()
    yield from dataset.parsed(batch_size, parser)
