"""The examples of a split, by position or in order."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from tfproto._io._location import AnyPath
from tfproto._wire import MAX_SIZE
from tfproto.errors import Error, require_extra
from tfproto.formats._reading._record_runs import batches
from tfproto.formats.tfds._features import IMAGES, leaves
from tfproto.formats.tfds._folder import Info, select
from tfproto.formats.tfds._values import BATCH, Decoder, Steps


class Dataset(Steps):
    """Examples as nested dicts. `open` makes one. Threads may share it, and it can be forked and pickled."""

    def __init__(self, info: Info, split: str, decode: bool, max_pixels: int) -> None:
        self._records, self._spans = select(info, split, MAX_SIZE)
        self._name, self._decoder = (
            f"{info.name}:{info.version} {split}",
            Decoder(info.features, decode, max_pixels),
        )
        if decode and any(leaf.kind in IMAGES for leaf in leaves(info.features)):
            require_extra("tfds", "imagecodecs")
        self._firsts = list(accumulate(map(len, self._spans), initial=0))
        super().__init__(self._firsts[-1], self._examples)

    def __repr__(self) -> str:
        return f"Dataset({self._name}, {len(self)} examples)"  # Grain compares this when it restores.

    def __iter__(self) -> Iterator[Any]:
        done = 0
        for run in (run for part in self._records._parts(self._spans) for run in batches(part, None)):
            for some in (run.records[start : start + BATCH] for start in range(0, len(run.records), BATCH)):
                yield from self._decoded(some, list(range(done, done := done + len(some))))

    def _examples(self, positions: list[int]) -> list[Any]:
        terms = ((bisect_right(self._firsts, each) - 1, each) for each in positions)
        stored = self._records.__getitems__(self._spans[n][each - self._firsts[n]] for n, each in terms)
        return list(self._decoded(stored, positions))

    def _decoded(self, stored: list[bytes], positions: list[int]) -> Iterator[Any]:
        try:
            yield from self._decoder.examples(stored)
        except Error as error:
            if len(stored) == 1:
                error.path, error.index = self._name, positions[0]
                raise
            for record, position in zip(stored, positions, strict=True):  # To tell which it is.
                yield from self._decoded([record], [position])


def open(folder: AnyPath, split: str, *, decode: bool = True, max_pixels: int = 1 << 27) -> Dataset:
    """Open a split of a prepared dataset, without reading a shard.

        >>> from tfproto.formats import tfds
        >>> tfds.open("tests/fixtures/tfds/digits", "train[:75%]")[0]["image"].shape
        (8, 8, 1)

    Args:
        folder: As for `info`.
        split: A split, "all", or TFDS's slices, such as "train[:75%]+test".
        decode: Without it, images and audio files stay `bytes`, and the extra `tfds` is not needed.
        max_pixels: The most that one image may have.

    Raises:
        UsageError: There is no such split or slice.
        UnsupportedError: It has no features.json, a feature of an unknown class, or shards of another format.
    """
    return Dataset(Info(folder), split, decode, max_pixels)
