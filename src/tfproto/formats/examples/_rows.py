"""Serialize rows as Examples in which each feature has one type.

A column that has held only integers for a million rows may still turn out to hold floats. So the rows are
serialized into a temporary file first, and those whose types differ from their columns' are mended on the way out.
"""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from tfproto.errors import ColumnError
from tfproto.formats.examples import _features
from tfproto.formats.examples._census import Census
from tfproto.formats.examples._columns import FEATURE_LISTS, FEATURES
from tfproto.formats.examples._features import BYTES, FLOATS, INTS, NO_KIND
from tfproto.pb.tensorflow import SequenceExample

_RUN_BYTES = 1 << 18
_IN_MEMORY = 32 << 20
_STRINGS_OR_LISTS = (str, list, bytes, np.ndarray, tuple)
_FLOATS = (float, np.floating)

_Key: TypeAlias = tuple[str, int]
"""A feature's name, and FEATURES or FEATURE_LISTS."""


@dataclass
class _Run:
    """Consecutive rows, with the types that they had by themselves.

    Attributes:
        first: The number of its first row.
        kinds: The kinds that each feature has in them.
        nans: By feature, the records in which it was a lone NaN. Those are left out until its type is known.
    """

    first: int
    records: list[bytes] = field(default_factory=list)
    kinds: dict[_Key, set[int]] = field(default_factory=dict)
    nans: dict[str, list[int]] = field(default_factory=dict)


def serialized(rows: Iterable[Mapping[str, Any]]) -> Iterator[list[bytes]]:
    """Yield the rows as groups of records, once all of them have been seen."""
    types = _Types()
    with tempfile.SpooledTemporaryFile(_IN_MEMORY) as spool:
        run_count = 0
        for run in types.runs(rows):
            pickle.dump(run, spool, pickle.HIGHEST_PROTOCOL)
            run_count += 1
        spool.seek(0)
        for _ in range(run_count):
            yield types.mended(pickle.load(spool))


class _Types:
    """What the rows so far say of the type of each feature."""

    def __init__(self) -> None:
        self._kinds: dict[_Key, int] = {}
        # np.array([]) is of floats, so an empty array's dtype counts only if no row has any values.
        self._kinds_when_empty: dict[_Key, int] = {}
        # pandas marks a gap with NaN, even among strings or lists, where it cannot be a value.
        self._strings_or_lists: set[str] = set()
        self._with_nan: set[str] = set()

    def runs(self, rows: Iterable[Mapping[str, Any]]) -> Iterator[_Run]:
        """Serialize each row as it comes, since a generator may reuse its dict or its arrays."""
        run, size = _Run(first=0), 0
        for number, row in enumerate(rows):
            if type(row) is not dict and not isinstance(row, Mapping):
                raise TypeError(f"row {number} is a {type(row).__name__}, not a dict of values")
            try:
                record = _features.serialize(self._without_gaps(row, run))
            except ColumnError as error:
                raise error.at(index=number) from None
            run.records.append(record)
            size += len(record)
            if size >= _RUN_BYTES:
                yield self._counted(run)
                run, size = _Run(first=number + 1), 0
        if run.records:
            yield self._counted(run)

    def _without_gaps(self, row: Mapping[str, Any], run: _Run) -> dict[str, Any]:
        present = {}
        for name, value in row.items():
            if type(value) is int:  # The commonest case goes first.
                pass
            elif isinstance(value, _STRINGS_OR_LISTS):
                self._strings_or_lists.add(name)
            elif isinstance(value, _FLOATS):
                if value != value and isinstance(name, str):
                    run.nans.setdefault(name, []).append(len(run.records))
                    continue
            elif _features.is_null(value):
                continue
            elif name == "context" and isinstance(value, Mapping):
                value = self._without_gaps(value, run)
            present[name] = value
        return present

    def _counted(self, run: _Run) -> _Run:
        census = Census()
        census.add(run.records)
        for (name, layout, kind), (_, _, longest) in census.items():
            run.kinds.setdefault((name, layout), set()).add(kind)
            if not longest:
                self._kinds_when_empty[name, layout] = self._kinds_when_empty.get((name, layout)) or kind
                continue
            known = self._kinds.get((name, layout), NO_KIND)
            if {known, kind} in ({BYTES, INTS}, {BYTES, FLOATS}):
                reason = "it has numbers in some rows and strings in others; convert them all to one of those"
                raise ColumnError(f"feature {name!r}: {reason}", column=name)
            if known == NO_KIND or kind == FLOATS:
                self._kinds[name, layout] = kind
        self._with_nan.update(run.nans)
        return run

    def _kind_of(self, key: _Key) -> int:
        name, layout = key
        if layout == FEATURES and name in self._with_nan and name not in self._strings_or_lists:
            return FLOATS
        return self._kinds.get(key) or self._kinds_when_empty.get(key, NO_KIND)

    def mended(self, run: _Run) -> list[bytes]:
        """Return a run's records, with each feature in the type that all the rows together give it."""
        wrong = {key: self._kind_of(key) for key, kinds in run.kinds.items() if kinds != {self._kind_of(key)}}
        nans = {name: numbers for name, numbers in run.nans.items() if name not in self._strings_or_lists}
        if not wrong and not nans:
            return run.records
        # An Example is a SequenceExample that has only a context.
        examples = [SequenceExample.FromString(record) for record in run.records]
        for name, numbers in nans.items():
            for number in numbers:
                examples[number].context.feature[name].float_list.value.append(np.nan)
        for number, example in enumerate(examples, run.first):
            try:
                _change_kinds(example, wrong)
            except ColumnError as error:
                raise error.at(index=number) from None
        return [example.SerializeToString(deterministic=True) for example in examples]


def _change_kinds(example: SequenceExample, kinds: dict[_Key, int]) -> None:
    context, lists = example.context.feature, example.feature_lists.feature_list
    for (name, layout), kind in kinds.items():
        if layout == FEATURES and name in context:
            _features.change_kind(context[name], name, kind)
        elif layout == FEATURE_LISTS and name in lists:
            for step in lists[name].feature:
                _features.change_kind(step, name, kind)
