"""Which values of a run its restarts have replaced.

A restarted program writes a marker with a step, and then logs some steps again. But the tags of one run may count
different things, such as epochs and iterations, and the marker counts only one of them. So a value is purged only if
its step is at least a later marker's, and also at least the first step that its own tag logs after that marker.
"""

from __future__ import annotations

import bisect
import math
import operator
from collections.abc import Hashable
from typing import TypeAlias

from tfproto.pb.tensorflow import Event, SessionLog

Place: TypeAlias = tuple[int, int]
"""The position of a log among those that are read, and of an event in that log."""


def is_marker(event: Event) -> bool:
    return event.session_log.status == SessionLog.START


class Restarts:
    """Is told of one run's markers and values in the order written, and then says what is purged."""

    def __init__(self) -> None:
        self.markers: list[tuple[Place, int]] = []
        self._markers_met: dict[Hashable, int] = {}  # How many there were at the last value of each series.
        # For each series, a marker's place and the lowest step that it purges. Both ascend.
        self._cuts: dict[Hashable, list[tuple[Place, int]]] = {}

    def note_marker(self, place: Place, step: int) -> None:
        self.markers.append((place, step))

    def note_value(self, series: Hashable, step: int) -> float:
        """Return the lowest step of the series' earlier values that this one purges, or infinity.

        Only the first value of a series after each marker matters, so a caller may leave out the others.
        """
        met = self._markers_met.get(series, len(self.markers))
        self._markers_met[series] = len(self.markers)
        lowest = math.inf
        for place, marked_step in self.markers[met:]:
            first_purged = max(marked_step, step)
            cuts = self._cuts.setdefault(series, [])
            while cuts and cuts[-1][1] >= first_purged:
                cuts.pop()
            cuts.append((place, first_purged))
            lowest = min(lowest, first_purged)
        return lowest

    def lowest_purged(self, series: Hashable, place: Place) -> float:
        """Return the lowest step that is purged at a place, or infinity."""
        cuts = self._cuts.get(series, ())
        number = bisect.bisect(cuts, place, key=operator.itemgetter(0))
        return cuts[number][1] if number < len(cuts) else math.inf
