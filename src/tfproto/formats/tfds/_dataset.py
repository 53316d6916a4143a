"""The examples of a split, by position or in order."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tfproto._io._location import AnyPath, Location
from tfproto.errors import located, require_extra
from tfproto.formats.tfds import _features, _splits
from tfproto.formats.tfds._batches import in_batches, locating_faults
from tfproto.formats.tfds._features import is_image, leaves
from tfproto.formats.tfds._info import Info
from tfproto.formats.tfds._parsing import Parser
from tfproto.formats.tfds._rows import MAX_PIXELS, Rows
from tfproto.formats.tfds._shards import ShardReader
from tfproto.formats.tfds._steps import values_of


class Dataset(Sequence[Any]):
    """Examples as nested dicts. `open` makes one. Threads may share it, and it can be forked and pickled."""

    def __init__(
        self, info: Info, split: str, decode: bool, max_pixels: int, features: Iterable[str] | None = None
    ) -> None:
        self._paths = None if features is None else _features.as_paths(features)
        self._info, self._split, self._decode, self._max_pixels = info, split, decode, max_pixels
        self._name = f"{info.name}:{info.version} {split}"
        self._records = ShardReader(info, _splits.spans_of(info, split))
        with located(info._path):
            self._features = _features.select(info._parse_features(), self._paths)
        self._parser = Parser(self._features)
        if decode and any(map(is_image, leaves(self._features))):
            require_extra("tfds", "imagecodecs")

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self._info, self._split, self._decode, self._max_pixels, self._paths)

    def __repr__(self) -> str:
        # Grain compares this text when it restores a checkpoint, so it must stay as it is.
        chosen = "" if self._paths is None else f", features={self._paths}"
        return f"Dataset({self._name}, {len(self)} examples{chosen})"

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Any]:
        for records, positions in in_batches(self._records):
            yield from locating_faults(self._examples, records, positions, self._name)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._read(range(len(self))[index])
        return self._read([self._position(index)])[0]

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """Read several examples at once, as PyTorch's DataLoader and Grain ask for them."""
        return self._read([self._position(index) for index in indices])

    def close(self) -> None:
        """Close the shards. They are opened again if they are needed."""
        self._records.close()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _position(self, index: Any) -> int:
        if isinstance(index, str):
            raise TypeError(f"choose an example before a feature, as in dataset[0][{index!r}]")
        length = len(self)
        if not -length <= operator.index(index) < length:
            raise IndexError(f"index {index} is out of range for {length} examples")
        return operator.index(index) % length

    def _read(self, positions: Sequence[int]) -> list[Any]:
        return list(locating_faults(self._examples, self._records.read(positions), positions, self._name))

    def _examples(self, records: list[bytes], positions: Sequence[int]) -> Iterator[Any]:
        rows = Rows(self._parser.parse(records), range(len(records)), 0, self._decode, self._max_pixels)
        for group in rows.groups(self._features) if len(rows) > 1 else [rows]:
            origins = [(self._name, positions[number]) for number in group.positions]
            yield from values_of(self._features, group, origins)


def open(
    folder: AnyPath,
    split: str,
    *,
    features: Iterable[str] | None = None,
    decode: bool = True,
    max_pixels: int = MAX_PIXELS,
) -> Dataset:
    """Open a split of a prepared dataset, without reading a shard.

    Args:
        folder: As for `info`.
        split: A split, "all", or TFDS's slices, such as "train[:75%]+test".
        features: The paths to read, such as "steps/action", or "steps/observation" for all that is in it.
            By default every feature is read.
        decode: Without it, images and audio files stay `bytes`, and the extra `tfds` is not needed.
        max_pixels: The most that an image may have, or the images of one example or step together.

    Raises:
        UsageError: There is no such split, slice or feature.
        UnsupportedError: It has no features.json, a chosen feature is of an unknown class, or its shards
            are neither TFRecord nor ArrayRecord.

    Example:
        >>> from tfproto.formats import tfds
        >>> tfds.open("tests/fixtures/tfds/digits", "train[:75%]")[0]["image"].shape
        (8, 8, 1)
    """
    return Dataset(Info(Location(folder).absolute()), split, decode, max_pixels, features)
