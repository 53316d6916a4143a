"""The classes that pickles of release 0.3.0 name for the steps of an episode."""

from __future__ import annotations

from typing import Any

from tfproto.formats.tfds import _steps
from tfproto.formats.tfds._rows import Rows


class Decoder:
    decode: bool
    max_pixels: int

    def _values(self) -> None:
        """Steps held a `partial` of this method, whose arguments were their features, their rows and a depth."""


class Steps(_steps.Steps):
    def __setstate__(self, state: dict[str, Any]) -> None:
        decoder = state["_take"].func.__self__
        self._item, by_key, depth = state["_take"].args
        self._rows = Rows(by_key, state["_positions"], depth, decoder.decode, decoder.max_pixels)
        self._origin = (None, None)
        self.__class__ = _steps.Steps  # type: ignore[assignment]
