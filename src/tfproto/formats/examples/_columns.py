"""Serialized Examples to columns and back: through the kernel where it can, and otherwise through protobuf."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tfproto import _kernel, _wire
from tfproto._facade import _views
from tfproto._wire import _varint
from tfproto.errors import DecodeError, Error, UsageError
from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.examples._features import BYTES, DTYPES, FIELDS, NO_KIND, feature_of, kind_of, values_of
from tfproto.pb.tensorflow import Example, Feature, Features, SequenceExample

# What is read: field 1 of records that have no feature lists, field 1 or 2 of any, or records that are Features.
ONLY_FEATURES, FEATURES, FEATURE_LISTS, STEPS = range(4)
_SUBJECTS = ("feature", "feature", "feature list", "a step of feature list")
_HAS_LISTS = (
    "this record has feature lists, which a table of every feature would leave out; "
    "read them with read_batches and its sequence_features, or name the features of the context"
)


class Want(NamedTuple):
    """A feature to read. A feature list is read as strings, each of which is a serialized Feature."""

    key: bytes
    kind: int
    width: int | None
    """The number of values that each row must have."""
    default: bytes | None
    """The serialized Feature that stands in for a missing one, or None if that is an error. It may be empty."""
    is_text: bool = False


class Column(NamedTuple):
    """One feature of many records."""

    kind: int
    values: Array
    splits: Array | None
    """Where each row starts in the values, and where the last ends. None if every row has the width asked for."""
    offsets: Array | None = None
    """In Arrow's form, the same for each string, where `values` is the bytes of them all."""
    validity: Array | None = None
    """A bit for each row that has the feature, if there are splits, and Arrow's form or a width was asked for."""

    def present(self) -> Array:
        assert self.validity is not None and self.splits is not None
        return np.unpackbits(self.validity, count=len(self.splits) - 1, bitorder="little").view(bool)


class Packed(Sequence[bytes]):
    """The strings of a column in Arrow's form, as records. The kernel reads them where they lie."""

    def __init__(self, column: Column) -> None:
        assert column.offsets is not None
        self.data, self.offsets = column.values, column.offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()


class RowError(Exception):
    def __init__(self, row: int, error: Error) -> None:
        self.row = row
        self.error = error


class Decoder(NamedTuple):
    """Reads the wanted features, or with None all. As in TensorFlow, the values of others are not parsed."""

    wanted: Sequence[Want] | None
    layout: int = FEATURES
    known: Mapping[str, int] = {}
    """The kinds that features have had before."""
    arrow: bool = False

    def locate(self, records: Sequence[bytes]) -> Any:
        """Do the first half of `decode`, which makes no Python objects, and so can run on another thread."""
        if not _kernel.loops:
            return None
        if type(records) is Packed:
            return _kernel.loops.locate_packed(
                records.data, records.offsets, self.wanted, self.layout, self.arrow
            )
        return _kernel.loops.locate(records, self.wanted, self.layout, self.arrow)

    def decode(self, records: Sequence[bytes], located: Any = None) -> dict[str, Column]:
        """Return the columns, or raise a RowError for the first record that is malformed or does not fit."""
        located = located or self.locate(records)
        found = located and located.result()
        columns = {name: Column._make(fields) for name, fields in (found or {}).items()}
        changed = (c.kind and self.known.get(name, 0) not in (NO_KIND, c.kind) for name, c in columns.items())
        if found is None or (self.known and any(changed)):
            columns = _decode_plainly(records, self)
        for want in self.wanted or ():
            if want.is_text:
                name = want.key.decode()
                columns[name] = _as_text(columns[name], want.width or 1, f"{_SUBJECTS[self.layout]} {name!r}")
        return columns


def _as_text(column: Column, width: int, subject: str) -> Column:
    """Return a column of `str`, or in Arrow's form the same column, if each string is UTF-8."""
    if column.offsets is not None and is_text(column):
        return column
    if column.offsets is None:
        strings = column.values.tolist()
        with suppress(UnicodeDecodeError):
            return column._replace(values=_raw.objects(list(map(bytes.decode, strings))))
    else:
        strings = list(Packed(column))
    bad = next(n for n, string in enumerate(strings) if string.decode(errors="ignore").encode() != string)
    row = bad // width if column.splits is None else int(column.splits.searchsorted(bad, "right")) - 1
    raise RowError(row, DecodeError(f'{subject} is not UTF-8; the dtype "string" takes any bytes'))


def is_text(column: Column) -> bool:
    """Tell whether strings in Arrow's form are UTF-8: all together are, and none starts inside a character."""
    assert column.offsets is not None
    try:
        str(column.values.data, "utf-8")
    except UnicodeDecodeError:
        return False
    return not (column.values[column.offsets[column.offsets < len(column.values)]] >> 6 == 2).any()


def _view_of(layout: int) -> Any:
    """Return a class that finds the entries of a map, in order, but does not parse their values."""
    _views.view("FeatureEntry", {1: "optional bytes key", 2: "repeated bytes value"})
    _views.view("FeatureEntries", {1: "repeated FeatureEntry entry"})
    lists = {FEATURE_LISTS: "repeated bytes lists"} if layout == ONLY_FEATURES else {}
    return _views.view(
        f"FeatureMapOfLayout{layout}", {layout or FEATURES: "optional FeatureEntries map", **lists}
    )


def _merged(cls: Any, parts: Sequence[bytes]) -> Any:
    message = cls()
    for part in parts:
        message.MergeFromString(part)
    return message


class _Gathered:
    """The values of one feature, as rows are added."""

    def __init__(self, name: str, kind: int, layout: int, want: Want | None = None) -> None:
        self.name, self.kind, self._layout = name, kind, layout
        self._subject = f"{_SUBJECTS[layout]} {name!r}"
        self._width, self._default = (want.width, want.default) if want else (None, b"")
        self._all = Feature()
        self._rows: list[int] = []
        self._counts: list[int] = []

    def _chosen(self, entries: Sequence[Sequence[bytes]]) -> Feature | None:
        if self._layout == FEATURE_LISTS:
            if not entries and self._default is None:
                return None
            steps = _merged(
                _views.view("FeatureSteps", {1: "repeated bytes step"}), entries[-1] if entries else ()
            )
            return feature_of(BYTES, steps.step)
        # Of a key's entries, TensorFlow takes the last, or for a fixed shape the last that has a kind.
        for parts in reversed(entries):
            feature: Feature = _merged(Feature, parts)
            if self._width is None or kind_of(feature):
                return feature
        return None if self._default is None else Feature.FromString(self._default)

    def add(self, row: int, entries: Sequence[Sequence[bytes]]) -> None:
        feature = self._chosen(entries)
        if feature is None:
            raise RowError(row, DecodeError(f"{self._subject} is missing, and has no default"))
        if not (kind := kind_of(feature)):
            return
        if self.kind not in (NO_KIND, kind):
            reason = f"{self._subject} holds {DTYPES[kind].name} values, not {DTYPES[self.kind].name}"
            raise RowError(row, DecodeError(reason))
        count = len(getattr(feature, FIELDS[kind]).value)
        if self._width not in (None, count):
            reason = f"{self._subject} has {count} values, but its shape needs {self._width}"
            raise RowError(row, DecodeError(reason))
        self.kind = kind
        self._all.MergeFrom(feature)
        self._rows.append(row)
        self._counts.append(count)

    def column(self, size: int, arrow: bool) -> Column:
        if (values := values_of(self._all)) is None:
            values = np.empty(0, DTYPES[self.kind].numpy)
        splits = present = None
        if self._width is None or self._default == b"":
            counts, present = np.zeros(size, np.int64), np.zeros(size, bool)
            counts[self._rows], present[self._rows] = self._counts, True
            splits = splits_of(counts)
        if arrow:
            return arrow_form(self.kind, values, splits, present)
        return Column(self.kind, values, splits, None, None if self._width is None else _bits(present))


def _decode_plainly(records: Sequence[bytes], decoder: Decoder) -> dict[str, Column]:
    wanted, layout, known, arrow = decoder
    _kernel.note_missing(sum(map(len, records)))
    gathered = {want.key: _Gathered(want.key.decode(), want.kind, layout, want) for want in wanted or ()}
    view = None if layout == STEPS else _view_of(layout)
    for row, record in enumerate(records):
        try:
            entries: dict[bytes, list[Sequence[bytes]]] = {key: [] for key in (gathered if wanted else ())}
            if view is None:
                entries = {key: [[record]] for key in gathered}
            else:
                parsed = view.FromString(bytes(record))
                if layout == ONLY_FEATURES and any(parsed.lists):
                    raise RowError(row, UsageError(_HAS_LISTS))
                for entry in parsed.map.entry:
                    if wanted is None or entry.key in entries:
                        entries.setdefault(entry.key, []).append(entry.value)
            for key, found in entries.items():
                if key not in gathered:
                    gathered[key] = _Gathered(key.decode(), known.get(key.decode(), NO_KIND), layout)
                gathered[key].add(row, found)
        except _wire.PARSE_ERRORS as error:
            cls = Example if layout <= FEATURES else SequenceExample
            raise RowError(row, _wire.parse_error(cls, error, records[row])) from None
    return {each.name: each.column(len(records), arrow) for each in gathered.values()}


def kinds_in(records: Sequence[bytes]) -> dict[str, int]:
    """Return the first kind that each feature has, if any. What is malformed is left for `decode` to report."""
    if _kernel.loops and (kinds := _kernel.loops.kinds(records)) is not None:
        return kinds  # type: ignore[no-any-return]
    kinds, view = {}, _view_of(FEATURES)
    for record in records:
        with suppress(*_wire.PARSE_ERRORS):
            last_entries = {entry.key: entry.value for entry in view.FromString(bytes(record)).map.entry}
            for key, parts in last_entries.items():
                if not kinds.setdefault(key.decode(), NO_KIND):
                    kinds[key.decode()] = _kind_in(parts)
    return dict(kinds)


def _kind_in(parts: Sequence[bytes]) -> int:
    try:
        return kind_of(_merged(Feature, parts))
    except _wire.PARSE_ERRORS:  # The kernel does not look inside a list here, so its tag is what counts.
        number = b"".join(parts)[0] >> 3
        return number if number in FIELDS else NO_KIND


def splits_of(counts: Any) -> Array:
    return np.append(np.int64(0), np.cumsum(counts, dtype=np.int64))


def arrow_form(kind: int, values: Array, splits: Array | None, present: Array | None) -> Column:
    """Return a column in Arrow's form, given a vector of numbers or `bytes`, and a bool for each row."""
    offsets = None
    if kind == BYTES:
        strings = values.tolist()
        values, offsets = np.frombuffer(b"".join(strings), np.uint8), splits_of(list(map(len, strings)))
    return Column(kind, np.ascontiguousarray(values), splits, offsets, _bits(present))


def _bits(present: Array | None) -> Array | None:
    return None if present is None else np.packbits(present, bitorder="little")


def encode(columns: dict[bytes, Column], start: int, stop: int) -> list[bytes]:
    """Serialize a range of the rows of columns that are in Arrow's form, by key."""
    if _kernel.loops and (records := _kernel.loops.examples(columns, start, stop)) is not None:
        return records  # type: ignore[no-any-return]
    records = []
    for row in range(start, stop):
        # One entry at a time, because protobuf would write a map in an order of its own.
        entries = b"".join(
            Features(feature={key.decode(): _feature_in(column, row)}).SerializeToString()
            for key, column in columns.items()
            if _has_row(column, row)
        )
        records.append(b"\x0a" + _varint.encode(len(entries)) + entries)
    return records


def encode_feature_lists(lists: Mapping[str, tuple[Column, Array]], row: int) -> bytes:
    """Serialize one row as a SequenceExample, given for each name its steps and the step at which each row starts."""
    sequence = SequenceExample()
    for name, (steps, splits) in lists.items():
        features = sequence.feature_lists.feature_list[name].feature
        for step in range(splits[row], splits[row + 1]):
            features.append(_feature_in(steps, step) if _has_row(steps, step) else Feature())
    return sequence.SerializeToString(deterministic=True)


def _has_row(column: Column, row: int) -> bool:
    return column.validity is None or bool(column.validity[row >> 3] >> (row & 7) & 1)


def _feature_in(column: Column, row: int) -> Feature:
    assert column.splits is not None
    first, last = column.splits[row : row + 2].tolist()
    if column.offsets is None:
        return feature_of(column.kind, column.values[first:last].tolist())
    bounds = pairwise(column.offsets[first : last + 1].tolist())
    return feature_of(BYTES, [column.values[start:stop].tobytes() for start, stop in bounds])
