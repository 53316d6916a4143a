"""The stored values of some examples or steps, which are decoded only when they are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfproto.errors import LimitError
from tfproto.formats.tfds import _decoding, _images
from tfproto.formats.tfds._features import Feature, is_dataset, is_image, outermost

MAX_PIXELS = 1 << 27
# Images that are decoded together may have `max_pixels` for each so many bytes of their files.
_BYTES_PER_LIMIT = 1 << 21
# Iteration decodes groups of about so many bytes, or so many rows.
_GROUP_SIZE, _GROUP_LENGTH = 1 << 24, 1024


@dataclass(frozen=True)
class Rows:
    """Some examples, or some steps of one.

    Attributes:
        by_key: The stored rows of each feature, as `_layout` describes them.
        positions: Those of the rows that are meant.
        depth: How many Sequences and Datasets lie around a row. For examples there are none.
        decode: Whether images and audio files are decoded.
    """

    by_key: dict[str, Any]
    positions: Sequence[int]
    depth: int
    decode: bool
    max_pixels: int

    def __len__(self) -> int:
        return len(self.positions)

    def at(self, positions: Sequence[int]) -> Rows:
        return Rows(self.by_key, positions, self.depth, self.decode, self.max_pixels)

    def undecoded(self) -> Rows:
        return replace(self, decode=False)

    def stored(self, feature: Feature) -> Any:
        rows, positions = self.by_key[feature.key], self.positions
        if isinstance(positions, range) and positions.step == 1:
            return rows[positions.start : positions.start + len(positions)]
        if isinstance(rows, np.ndarray):
            return rows[list(positions)]
        return [rows[position] for position in positions]

    def depth_of(self, feature: Feature) -> int:
        """Return how many Sequences and Datasets lie between a row and a feature's items."""
        return len(feature.lengths) - self.depth

    def decodes(self, feature: Feature) -> bool:
        return self.decode if feature.encoding == "file" else feature.encoding != "none"

    def values(self, feature: Feature) -> Any:
        """Return a feature's value in each row. A caller may change them without changing what is stored."""
        if self.decodes(feature):
            return _decoding.decode_rows(
                feature, self.stored(feature), self.depth_of(feature), self.max_pixels
            )
        return _copied(self.stored(feature))

    def column(self, feature: Feature) -> Any:
        """Return a feature's values as one array, or as a list if they are ragged."""
        self.check_limit(feature, together=True)
        if self.decodes(feature) and not self.depth_of(feature):
            return _decoding.decode_stacked(feature, self.stored(feature), self.max_pixels)
        values = self.values(feature)
        if isinstance(values, np.ndarray) or None in feature.lengths[self.depth :]:
            return values
        are_arrays = all(isinstance(value, np.ndarray) for value in values)
        return np.array(values) if are_arrays and len({value.shape for value in values}) == 1 else values

    def check_limit(self, node: Any, *, together: bool = False) -> None:
        """Refuse to decode the images of a row, or of all rows together, if they claim too many pixels.

        The limit grows with the size of their files, so that a long video passes and a tiny file does not.
        """
        images = [feature for feature in outermost(node) if is_image(feature) and self.decode]
        if not images:
            return
        pixels = self._totals(_decoding.pixel_counts, images)
        if sum(pixels) <= self.max_pixels:
            return
        sizes = self._totals(_decoding.stored_sizes, images)
        if together:
            pixels, sizes = [sum(pixels)], [sum(sizes)]
        for count, size in zip(pixels, sizes, strict=True):
            limit = self.max_pixels * max(size, _BYTES_PER_LIMIT) // _BYTES_PER_LIMIT
            if count > limit:
                keys = ", ".join(repr(image.key) for image in images)
                reason = (
                    f"the images of {keys} have {count:,} pixels in all, which is over the limit of {limit:,}"
                )
                raise LimitError(reason, remedies=[_images.RAISE_MAX_PIXELS])

    def groups(self, node: Any, extra_size: int = 0) -> Iterator[Rows]:
        """Divide the rows so that decoding a node for each group takes little memory.

        `extra_size` is how many bytes the caller needs besides, for each row.
        """
        encoded = [
            feature for feature in outermost(node) if not is_dataset(feature) and self.decodes(feature)
        ]
        for first in range(0, len(self), _GROUP_LENGTH):
            rows = self.at(self.positions[first : first + _GROUP_LENGTH])
            start = total = 0
            for number, size in enumerate(rows._totals(_decoding.decoded_sizes, encoded)):
                if total and total + size + extra_size > _GROUP_SIZE:
                    yield self.at(rows.positions[start:number])
                    start, total = number, 0
                total += size + extra_size
            yield self.at(rows.positions[start:])

    def _totals(self, measure: Any, features: list[Feature]) -> list[int]:
        """Add up some measure of the items of several features, for each row."""
        columns = [
            _decoding.totals(measure, feature, self.stored(feature), self.depth_of(feature))
            for feature in features
        ]
        return list(map(sum, zip(*columns, strict=True))) if columns else [0] * len(self)


def _copied(rows: Any) -> Any:
    if isinstance(rows, list):
        return list(map(_copied, rows))
    return rows.copy() if isinstance(rows, np.ndarray) else rows
