"""Check that a dataset has all its shards, and that its records fit its description."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from tfproto._io._location import Location
from tfproto._io._prefetch import overlapped
from tfproto.errors import UnsupportedError
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._finite import NonFinite
from tfproto.formats.examples import _finite
from tfproto.formats.tfds import _decoding
from tfproto.formats.tfds._batches import in_batches, locating_faults
from tfproto.formats.tfds._features import UNKNOWN, leaves, select
from tfproto.formats.tfds._info import FEATURES_FILE, Info
from tfproto.formats.tfds._parsing import Parser
from tfproto.formats.tfds._shards import ShardReader, require_readable
from tfproto.formats.tfds._splits import Span
from tfproto.pb.tensorflow import Example


def missing_shards(info: Info) -> dict[str, list[Location]]:
    """Return the shards that are not there, for each split that lacks any."""
    files = [shard.file for shards in info._shards.values() for shard in shards]
    present: set[Location] = set()
    for folder in {file.parent for file in files}:
        names = []
        with suppress(OSError):
            names = folder.names()
        if names:
            present.update(folder / name for name in names)
        else:  # Some web servers list nothing.
            unlisted = [file for file in files if file.parent == folder]
            are_there = overlapped(Location.is_file, unlisted, Location)
            present.update(file for file, is_there in zip(unlisted, are_there, strict=True) if is_there)

    missing = {}
    for split, shards in info._shards.items():
        if absent := [shard.file for shard in shards if shard.file not in present]:
            missing[split] = absent
    return missing


def verify(info: Info, checking: Checking, max_size: int) -> None:
    features_file = (info._path / FEATURES_FILE).text
    features: Any = {}
    with checking.caught(info._path.text, [features_file]):
        features = _known_features(info)
        _ = info.features  # This reads the label files, and refuses an unknown class.
    require_readable(info)

    missing = missing_shards(info)
    for split, files in missing.items():
        reason = (
            f"Split {split} lacks {len(files):,} of its {len(info._shards[split]):,} shards; the first is"
        )
        checking.fault(files[0].not_found(reason))

    checker, non_finite = _RecordChecker(features), NonFinite()
    for split, shards in info._shards.items():
        absent = set(missing.get(split, ()))
        for shard in shards:
            if shard.file in absent:
                continue
            with checking.caught(shard.file.text):
                reader = ShardReader(info, [Span(shard, 0, shard.length)], max_size)
                for records, positions in in_batches(reader):
                    for _ in locating_faults(checker.check, records, positions, str(shard.file)):
                        pass
                    if checking.finite:
                        _finite.add_records(non_finite, records, Example, shard.file, positions[0])
                checking.meter.add(shard.file.size())
    checking.report(non_finite)


def _known_features(info: Info) -> Any:
    features = info._parse_features()
    keys = [leaf.key for leaf in leaves(features) if leaf.encoding != UNKNOWN]
    return select(features, keys) if keys else {}


class _RecordChecker:
    def __init__(self, features: Any) -> None:
        self._parser = Parser(features)
        self._encoded_leaves = [leaf for leaf in leaves(features) if leaf.encoding != "none"]

    def check(self, records: list[bytes], positions: Sequence[int]) -> Iterator[int]:
        """Yield the positions of records, if they fit the features."""
        rows = self._parser.parse(records)
        for leaf in self._encoded_leaves:
            with suppress(UnsupportedError):  # An image of a format whose header we do not know.
                _decoding.check_rows(leaf, rows[leaf.key], len(leaf.lengths))
        yield from positions
