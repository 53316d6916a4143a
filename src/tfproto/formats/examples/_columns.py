"""Turn serialized Examples into columns: the plain way, and a fast way for the usual encoding."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from tfproto import _wire
from tfproto._facade import _views
from tfproto.errors import DecodeError
from tfproto.formats._shared import _raw, _typed_fields
from tfproto.formats._shared._dtypes import Array, DType
from tfproto.formats.examples._features import FLOAT, INT, STRING, values_of
from tfproto.pb.tensorflow import Example, Feature

# Tags of length-delimited fields 1, 2 and 3. Everything in an Example is one of these.
_ONE, _TWO, _THREE = 0x0A, 0x12, 0x1A
_KINDS = {_ONE: STRING, _TWO: FLOAT, _THREE: INT}
_FEW_ROWS = _FEW_KEYS = 8
_SHORT = 32  # Up to this size, NumPy cuts out ranges faster than Python slices them.


class Column(NamedTuple):
    """One feature across a batch."""

    dtype: DType | None
    """None if no row gives it a kind."""
    rows: Array
    """The rows that give it a kind, ascending."""
    counts: Array
    """The number of values in each of those rows."""
    values: Array


EMPTY = Column(None, np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))


class RowError(Exception):
    def __init__(self, row: int, error: DecodeError) -> None:
        self.row = row
        self.error = error


def decode(
    records: list[bytes], wanted: Collection[bytes] | None, dtypes: Mapping[bytes, DType]
) -> dict[bytes, Column]:
    """Return the wanted features, or all, by key. As in TensorFlow, the values of others are not parsed.

    Raises:
        RowError: A record is malformed, or has a feature of another dtype than `dtypes` or an earlier row.
    """
    if len(records) > _FEW_ROWS:
        try:
            return fast(records, wanted, dtypes)
        except UnusualEncoding:
            pass
    return plain(records, wanted, dtypes)


def plain(
    records: list[bytes], wanted: Collection[bytes] | None, dtypes: Mapping[bytes, DType]
) -> dict[bytes, Column]:
    """Have protobuf parse each record."""
    _views.view("FeatureEntry", {1: "optional bytes key", 2: "repeated bytes value"})
    _views.view("FeatureEntries", {1: "repeated FeatureEntry entry"})
    view = _views.view("RawExample", {1: "optional FeatureEntries features"})
    known = dict(dtypes)
    found: dict[bytes, list[tuple[int, Array]]] = {}
    for row, record in enumerate(records):
        try:
            entries = {entry.key: entry.value for entry in view.FromString(record).features.entry}
            for key, parts in entries.items():
                if wanted is not None and key not in wanted:
                    continue
                key.decode()
                feature, column = Feature(), found.setdefault(key, [])
                for part in parts:
                    feature.MergeFromString(part)
                if typed := values_of(feature):
                    if known.setdefault(key, typed[0]) is not typed[0]:
                        reason = (
                            f"feature {key.decode()!r} holds {typed[0].name} values, not {known[key].name}"
                        )
                        raise RowError(row, DecodeError(reason))
                    column.append((row, typed[1]))
        except _wire.PARSE_ERRORS as error:
            raise RowError(row, _wire.parse_error(Example, error)) from None
    return {key: _joined(known[key], column) if column else EMPTY for key, column in found.items()}


def _joined(dtype: DType, column: list[tuple[int, Array]]) -> Column:
    rows, arrays = zip(*column, strict=True)
    return Column(dtype, np.array(rows), np.array(list(map(len, arrays))), np.concatenate(arrays))


class UnusualEncoding(Exception):
    """The fast path does not vouch for these records."""


def _expect(condition: Any) -> None:
    if np.count_nonzero(condition) < np.size(condition):  # Quicker than all().
        raise UnusualEncoding


def fast(
    records: list[bytes], wanted: Collection[bytes] | None, dtypes: Mapping[bytes, DType]
) -> dict[bytes, Column]:
    """Walk all the records in step, with NumPy.

    This is valid because it accounts for every byte: each record must be one `features` of entries
    that are one key and then one value, each of them one list of packed numbers or of strings. That
    encoding has only one reading. Anything else, right or wrong, is left to `plain`.
    """
    data = _Bytes(b"".join(records))
    sizes = np.fromiter(map(len, records), np.intp, len(records))
    ends = sizes.cumsum()
    rows, starts, ends = data.repeated(data.only_field(ends - sizes, ends), ends)
    _expect((starts < ends) & (data.array.take(starts, mode="clip") == _ONE))
    key_starts, key_ends = data.body(starts, ends)
    _expect((key_ends < ends) & (data.array.take(key_ends, mode="clip") == _TWO))
    starts, value_ends = data.body(key_ends, ends)
    _expect(value_ends == ends)

    columns = {}
    key_sizes = key_ends - key_starts
    _expect((key_sizes > 0) & (key_sizes < 1 << 16))
    for size in np.flatnonzero(np.bincount(key_sizes)).tolist():
        same_size = np.flatnonzero(key_sizes == size)
        for key, entries in _grouped(data.slices(key_starts[same_size], size).view(f"S{size}"), same_size):
            if wanted is None or key in wanted:
                _expect(key.decode(errors="replace").encode() == key)
                columns[key] = _column(data, rows[entries], starts[entries], ends[entries], dtypes.get(key))
    return columns


def _grouped(keys: Array, entries: Array) -> Iterator[tuple[bytes, Array]]:
    """Yield each distinct key with its entries, in their order."""
    for _ in range(_FEW_KEYS):  # Picking out a few keys is quicker than sorting.
        same = keys == keys[0]
        yield keys[:1].tobytes(), entries[same]
        keys, entries = keys[~same], entries[~same]
        if not keys.size:
            return
    order = keys.argsort(kind="stable")
    keys, entries = keys[order], entries[order]
    for start, stop in pairwise([0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]):
        yield keys[start : start + 1].tobytes(), entries[start:stop]


def _column(data: _Bytes, rows: Array, starts: Array, ends: Array, wanted: DType | None) -> Column:
    _expect(rows[1:] > rows[:-1])  # No record has the key twice.
    if not (has_kind := starts < ends).all():
        rows, starts, ends = rows[has_kind], starts[has_kind], ends[has_kind]
    if not rows.size:
        return EMPTY
    tag = int(data.array[starts[0]])
    dtype = _KINDS.get(tag)
    if dtype is None or wanted not in (None, dtype):
        raise UnusualEncoding
    starts = data.only_field(starts, ends, tag)
    if dtype is STRING:
        owners, starts, ends = data.repeated(starts, ends)
        return Column(dtype, rows, np.bincount(owners, minlength=len(rows)), data.strings(starts, ends))
    starts = data.only_field(starts, ends)
    sizes, packed = ends - starts, data.gather(starts, ends)
    if dtype is FLOAT:
        _expect(sizes % 4 == 0)
        return Column(dtype, rows, sizes // 4, _raw.settle(packed.view(np.float32), FLOAT))
    if packed.max(initial=0) < 0x80:
        return Column(dtype, rows, sizes, packed.astype(np.int64))
    _expect(data.array[ends[sizes > 0] - 1] < 0x80)  # No number runs on into the next row.
    counts = np.diff(np.searchsorted(np.flatnonzero(packed < 0x80), sizes.cumsum()), prepend=0)
    try:
        return Column(dtype, rows, counts, _typed_fields.decode_varints(packed.data))
    except DecodeError:
        raise UnusualEncoding from None


class _Bytes:
    """Reads length-delimited fields at many places at once. Each place comes with the end of its message."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.array = np.frombuffer(raw or b"\0", np.uint8)

    def body(self, tags: Array, limits: Array) -> tuple[Array, Array]:
        """Return the start and end of the body of the fields whose tags are at the given places."""
        byte = self.array.take(tags + 1, mode="clip")
        sizes, starts = (byte & 0x7F).astype(np.intp), tags + 2
        for shift in count(7, 7):
            more = byte >= 0x80
            if not np.count_nonzero(more):
                break
            _expect(shift <= 28)
            byte = self.array.take(starts, mode="clip") * more
            sizes |= (byte & 0x7F).astype(np.intp) << shift
            starts += more
        ends = starts + sizes
        _expect(ends <= limits)
        return starts, ends

    def only_field(self, starts: Array, ends: Array, tag: int = _ONE) -> Array:
        """Return the start of the body of the one field that fills each message. An empty one has an empty body."""
        filled = starts < ends
        if not filled.all():
            bodies = starts.copy()
            bodies[filled] = self.only_field(starts[filled], ends[filled], tag)
            return bodies
        bodies, body_ends = self.body(starts, ends)
        _expect((self.array[starts] == tag) & (body_ends == ends))
        return bodies

    def repeated(self, starts: Array, ends: Array) -> tuple[Array, Array, Array]:
        """Split messages that only repeat field 1. Return each body's message number, start and end, in order."""
        owners = np.arange(len(starts))
        found = [(owners[:0], starts[:0], ends[:0])]
        while True:
            if not (going := starts < ends).all():
                owners, starts, ends = owners[going], starts[going], ends[going]
            if not owners.size:
                break
            # A few rows that are far longer than the rest are quicker to parse plainly.
            _expect((self.array[starts] == _ONE) & (len(found) < 1000 or owners.size > _FEW_ROWS))
            bodies, starts = self.body(starts, ends)
            found.append((owners, bodies, starts))
        owners, starts, ends = map(np.concatenate, zip(*found, strict=True))
        if len(found) > 2:
            order = starts.argsort(kind="stable")
            return owners[order], starts[order], ends[order]
        return owners, starts, ends

    def slices(self, starts: Array, size: int) -> Array:
        """Copy `size` bytes from each place, as a vector of opaque items."""
        at_any_byte: Array = np.ndarray(len(self.raw) - size + 1, f"V{size}", self.raw, strides=(1,))
        return at_any_byte[starts]

    def strings(self, starts: Array, ends: Array) -> Array:
        """Return ranges as an object array of `bytes`."""
        sizes = ends - starts
        if not sizes.size or sizes.max() > _SHORT:
            return _raw.objects(
                [self.raw[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
            )
        strings = np.empty(len(sizes), object)
        for size in np.flatnonzero(np.bincount(sizes)).tolist():
            chosen = np.flatnonzero(sizes == size)
            strings[chosen] = self.slices(starts[chosen], size).astype(object) if size else b""
        return strings

    def gather(self, starts: Array, ends: Array) -> Array:
        """Join ranges into one new array of bytes."""
        sizes = ends - starts
        least, most = int(sizes.min()), int(sizes.max())
        if least == most > 0:
            return self.slices(starts, most).view(np.uint8)
        if most > _SHORT:
            return np.frombuffer(bytearray().join(self.strings(starts, ends).tolist()), np.uint8)
        joined_ends = sizes.cumsum()
        places: Array = np.repeat(ends - joined_ends, sizes) + np.arange(joined_ends[-1])
        return self.array.take(places)
