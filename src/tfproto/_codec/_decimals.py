"""The values of decimal numbers whose syntax a scanner has checked."""

from __future__ import annotations

from typing import Final

from tfproto._codec._byte_set import IS_COMPILED
from tfproto._codec._symbols import MINUS, NINE, POINT, ZERO

MOST_SAFE_DIGITS: Final = 19
"""Any number of so many digits fits in 64 bits."""

_MOST_EXACT_DIGITS: Final = 15  # A double holds any whole number of so many digits exactly.
_POWERS_OF_TEN: Final = [float(f"1e{power}") for power in range(16)]


def integer(data: bytes, start: int, end: int) -> int:
    """Return the value of at most MOST_SAFE_DIGITS digits."""
    value = 0
    for position in range(start, end):
        value = value * 10 + (data[position] - ZERO)
    return value


def real(data: bytes, start: int, end: int) -> float:
    """Return the nearest double, as `float` does.

    A short number with no exponent is a whole number over a power of ten. Doubles hold both exactly, so one
    division gives the nearest. Compiled, that is several times as fast as `float`.
    """
    is_negative = data[start] == MINUS
    if not IS_COMPILED or end - start - is_negative > _MOST_EXACT_DIGITS:
        return _by_python(data[start:end])
    digits = places = 0
    for position in range(start + is_negative, end):
        byte = data[position]
        if ZERO <= byte <= NINE:
            digits = digits * 10 + (byte - ZERO)
        elif byte == POINT:
            places = end - position - 1
        else:
            return _by_python(data[start:end])
    value = digits / _POWERS_OF_TEN[places]
    return -value if is_negative else value


def _by_python(text: bytes) -> float:
    return float(text)
