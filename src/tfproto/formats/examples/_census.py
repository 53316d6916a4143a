"""Find out what features some Examples have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from tfproto import _kernel, _wire
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError
from tfproto.formats._reading._record_runs import Sources
from tfproto.formats.examples import _columns
from tfproto.formats.examples._batches import Fixed, Variable
from tfproto.formats.examples._columns import FEATURE_LISTS, FEATURES, ONLY_FEATURES, RowError
from tfproto.formats.examples._features import BYTES, DTYPES, FIELDS, NO_KIND, TEXT, kind_of
from tfproto.formats.examples._sources import Dataset
from tfproto.pb.tensorflow import SequenceExample

# How many records have a feature, and its least and greatest number of values, or of steps.
Tally: TypeAlias = tuple[int, int, int]


class Census(dict[tuple[str, int, int], Tally]):
    """The tallies of Examples or SequenceExamples by name, FEATURES or FEATURE_LISTS, and kind."""

    records = 0

    def add(self, records: Sequence[bytes]) -> None:
        layouts = (FEATURES, FEATURE_LISTS)
        found = [_kernel.loops and _kernel.loops.tallies(records, layout) for layout in layouts]
        for key, (count, least, most) in _tallies(records) if None in found else chain(*found):
            was = self.get(key, (0, least, most))
            self[key] = was[0] + count, min(was[1], least), max(was[2], most)
        self.records += len(records)


def _tallies(records: Sequence[bytes]) -> Iterator[tuple[tuple[str, int, int], Tally]]:
    for row, record in enumerate(records):
        try:
            example = _wire.parse(SequenceExample, bytes(record))
        except DecodeError as error:
            raise RowError(row, error) from None
        for name, feature in example.context.feature.items():
            length = len(getattr(feature, FIELDS[kind]).value) if (kind := kind_of(feature)) else 0
            yield (name, FEATURES, kind), (1, length, length)
        for name, steps in example.feature_lists.feature_list.items():
            kind = next(filter(None, map(kind_of, steps.feature)), NO_KIND)
            yield (name, FEATURE_LISTS, kind), (1, len(steps.feature), len(steps.feature))


def infer(paths: Sources, *, max_size: int = MAX_SIZE) -> dict[str, Fixed | Variable]:
    """Read TFRecord files of Examples through, and return features that fit them all, sorted by name.

    A feature is `Fixed` if every record that has it has the same number of values, and nullable if some lack it.
    Otherwise it is `Variable`. Strings are "text" if every one is UTF-8.

    Args:
        paths: Anything that `records.read` takes. A stream that can seek is left where it was.
        max_size: The most bytes that one record may have.

    Raises:
        DecodeError: A file is damaged, or a feature has two types.
        UsageError: A record has feature lists.

    Example:
        >>> from tfproto.formats import examples
        >>> examples.write("memory://infer/a.tfrecord", {"age": [3, None], "tags": [["a", "b"], ["c"]]})
        2
        >>> examples.infer("memory://infer/a.tfrecord")
        {'age': Fixed('int64', (), nullable=True), 'tags': Variable('text')}
    """
    kinds: dict[str, int] = {}
    binary: set[str] = set()
    decoder, census = _columns.Decoder(None, ONLY_FEATURES, kinds, arrow=True), Census()

    def visit(records: list[bytes]) -> None:
        for name, column in decoder.decode(records).items():  # This finds whatever a reader would refuse.
            kinds[name] = kinds.get(name) or column.kind
            if column.kind == BYTES and name not in binary and not _columns.is_text(column):
                binary.add(name)
        census.add(records)

    Dataset(paths, max_size, decoder).survey(visit)
    features: dict[str, Fixed | Variable] = {}
    for name, kind in sorted(kinds.items()):
        dtype = TEXT if kind == BYTES and name not in binary else DTYPES[kind].name
        records, least, most = census[name, FEATURES, kind]
        if kind and least == most:
            features[name] = Fixed(dtype, () if most == 1 else most, nullable=records < census.records)
        else:
            features[name] = Variable(dtype)
    return features
