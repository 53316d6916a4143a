"""Read Examples in batches of NumPy columns, by the rules of `tf.io.parse_example`."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from tfproto._wire import MAX_SIZE
from tfproto.formats._arrays import _dtypes
from tfproto.formats._arrays._coercion import about, as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._reading._record_runs import Sources
from tfproto.formats.examples import _columns, _sources, _tables
from tfproto.formats.examples._columns import FEATURES, ONLY_FEATURES, Column, Decoder, RowError, Want
from tfproto.formats.examples._features import BYTES, DTYPES, KINDS, TEXT, feature_of
from tfproto.formats.examples._grouping import Grouping
from tfproto.formats.tensors import Ragged

_MANY_FEATURES = 1000  # Where names never stop coming, those that a batch lacks must cost it next to nothing.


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

    The dtype and its errors are as for `Fixed`.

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


def _blank(kind: int, size: int, is_shared: bool = False) -> Ragged:
    splits = np.zeros(size + 1, np.int64)
    splits.flags.writeable = not is_shared
    return Ragged._unchecked([splits], np.empty(0, DTYPES[kind].numpy))


def _joined(parts: list[Any]) -> Any:
    """Return consecutive batches, or the same column of each, as one."""
    last = parts[-1]
    if isinstance(last, dict):
        return {name: _joined([part[name] for part in parts]) for name in last}
    if isinstance(last, Ragged):
        splits = []
        for level in zip(*(part.splits for part in parts), strict=True):
            splits.append(_columns.splits_of(np.concatenate([np.diff(each) for each in level])))
        return Ragged._unchecked(splits, _joined([part.values for part in parts]))
    if isinstance(last, np.ma.MaskedArray):
        mask = np.concatenate([np.ma.getmaskarray(part) for part in parts])
        return np.ma.array(np.concatenate([part.data for part in parts]), mask=mask)
    return np.concatenate(parts)


class _BatchMaker:
    def __init__(
        self,
        features: Mapping[str, Fixed | Variable] | None,
        sequence_features: Mapping[str, Fixed | Variable] | None,
    ) -> None:
        self.kinds: dict[str, int] = {}
        self._blanks: dict[int, dict[str, Ragged]] = {}  # By the size of a batch.
        wants = None if features is None else wants_of(features)
        layout = ONLY_FEATURES if features is None and sequence_features is None else FEATURES
        self.decoder = Decoder(wants, layout, self.kinds)
        self._steps = None if sequence_features is None else wants_of(sequence_features, "sequence_features")
        self._specs, self._step_specs = dict(features or {}), dict(sequence_features or {})

    def finish(self, columns: dict[str, Column], records: list[bytes]) -> dict[str, Any]:
        lists = None if self._steps is None else self._feature_lists(records, self._steps)
        context = {
            name: _as_specified(columns[name], spec, len(records)) for name, spec in self._specs.items()
        }
        if self.decoder.wanted is None:
            context = self._inferred(columns, len(records))
        _tables.remember_batch(context)
        return context if lists is None else {"context": context, "feature_lists": lists}

    def join(self, parts: list[dict[str, Any]]) -> dict[str, Any]:
        if self.decoder.wanted is None:  # In a pipe, a feature of the context may first come in a later part.
            for part in parts:
                size = len(next(iter(part["feature_lists"].values())))
                part["context"] = self._inferred({}, size) | part["context"]
        batch: dict[str, Any] = _joined(parts)
        _tables.remember_batch(batch)
        return batch

    def _inferred(self, columns: dict[str, Column], size: int) -> dict[str, Any]:
        """Return every feature as a `Ragged`. One that is new joins the later batches too, once it has a kind."""
        found = {name: column for name, column in columns.items() if column.kind}
        self.kinds.update(sorted((name, c.kind) for name, c in found.items() if not self.kinds.get(name)))
        if len(self.kinds) <= _MANY_FEATURES:
            batch = {name: None if name in found else _blank(kind, size) for name, kind in self.kinds.items()}
        else:
            shared = self._blanks.setdefault(size, {})
            if len(shared) < len(self.kinds):
                blanks = {kind: _blank(kind, size, is_shared=True) for kind in DTYPES}
                new = islice(self.kinds.items(), len(shared), None)
                shared.update((name, blanks[kind]) for name, kind in new)
            batch = dict(shared)
        batch.update((name, Ragged._unchecked([each.splits], each.values)) for name, each in found.items())
        return batch

    def _feature_lists(self, records: list[bytes], wants: list[Want]) -> dict[str, Ragged]:
        outer = [Want(want.key, BYTES, None, None if want.default is None else b"") for want in wants]
        serialized = Decoder(outer, _columns.FEATURE_LISTS, arrow=True).decode(records)
        lists = {}
        for want, (name, spec) in zip(wants, self._step_specs.items(), strict=True):
            steps, splits = _columns.Packed(serialized[name]), serialized[name].splits
            assert splits is not None
            try:
                inner = _as_specified(Decoder([want], _columns.STEPS).decode(steps)[name], spec, len(steps))
            except RowError as fault:
                raise RowError(int(splits.searchsorted(fault.row, "right")) - 1, fault.error) from None
            levels, values = (inner.splits, inner.values) if isinstance(inner, Ragged) else ([], inner)
            lists[name] = Ragged._unchecked([splits, *levels], values)
        return lists


def parse(
    records: Iterable[bytes | bytearray | memoryview],
    features: Mapping[str, Fixed | Variable] | None = None,
    *,
    sequence_features: Mapping[str, Fixed | Variable] | None = None,
) -> dict[str, Any]:
    """Return the columns of serialized Examples, as one batch of `read_batches`.

    `records` are serialized Examples or SequenceExamples. The other arguments and the errors are
    as for `read_batches`, and an error's `index` is the position of the record.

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
    maker = _BatchMaker(features, sequence_features)
    rows = [record if type(record) is bytes else _record_bytes(record) for record in records]
    if features is None:
        maker.kinds.update(sorted(_columns.kinds_in(rows).items()))
    try:
        return maker.finish(maker.decoder.decode(rows), rows)
    except RowError as found:
        fault = found
    parse(rows[: fault.row], features, sequence_features=sequence_features)  # A later stage may fail earlier.
    raise fault.error.at(index=fault.row)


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
        features: What to read. By default every feature, sorted by name, each as a `Ragged`; the files are then
            read through once beforehand, so that every batch has the same columns. A pipe cannot be, so there
            a feature joins the batches when it first has a type.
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
    maker = _BatchMaker(features, sequence_features)
    dataset = _sources.Dataset(paths, max_size, maker.decoder)

    def batches() -> Iterator[dict[str, Any]]:
        if features is None and all(map(_sources.can_read_twice, dataset.sources)):
            maker.kinds.update(dataset.kinds())
        keeps_all = features is None and not sequence_features
        yield from dataset.parsed(
            Grouping(batch_size, maker.decoder, maker.finish, None if keeps_all else maker.join)
        )

    return batches()
