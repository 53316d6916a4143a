"""Write numbers in decimal, exactly as protobuf's Python printers do. Text and JSON spell them alike."""

from __future__ import annotations

import math
import struct
from array import array
from typing import Final

from tfproto._codec._schema import FLOAT, Field
from tfproto._codec._symbols import MINUS, POINT, ZERO

_ALL_BITS: Final = 0xFFFFFFFFFFFFFFFF
_DOUBLE_EXPONENT: Final = 0x7FF0000000000000
_FLOAT_EXPONENT: Final = 0x7F800000

_WHOLE_POWERS_OF_TEN: Final = [int("1" + "0" * power) for power in range(20)]
_POWERS_OF_TEN: Final = [float(f"1e{power}") for power in range(-60, 60)]  # 1.0 is at index 60.
# By a float32's stored exponent: the gap between neighbouring floats, and the power of ten of the smallest of them.
_GAPS: Final = [math.ldexp(1.0, exponent - 150) for exponent in range(256)]
_MAGNITUDES: Final = [math.floor(math.log10(math.ldexp(1.0, exponent - 127))) for exponent in range(256)]
_MARGIN: Final = 1e-6  # A double's rounding error in a number of nine digits is below a quarter of this.


class NumberPrinter:
    """Appends to a printer's output. Each number comes as the bits that `WireReader.read_bits` gives."""

    def __init__(self, out: bytearray) -> None:
        self.out = out

    def write_integer(self, field: Field, bits: int) -> None:
        if bits > field.largest:
            self.out.append(MINUS)
            bits = _ALL_BITS - bits + 1
        self._write_digits(bits, 1)

    def _write_digits(self, number: int, width: int) -> None:
        """Write a number with at least `width` digits."""
        if number >= 10 or width > 1:
            self._write_digits(number // 10, width - 1)
        self.out.append(ZERO + number % 10)

    def write_finite(self, field: Field, bits: int) -> bool:
        """Write a float or a double and return True. For an infinity or a NaN, only return False."""
        exponent_bits = _FLOAT_EXPONENT if field.kind == FLOAT else _DOUBLE_EXPONENT
        if bits & exponent_bits == exponent_bits:
            return False
        if bits == 0:
            self.out.extend(b"0.0")
        elif field.kind != FLOAT:
            self.out.extend(repr(value_of(field, bits)).encode())
        elif not self._write_float_quickly(bits):
            self.out.extend(shortest_float(value_of(field, bits)))
        return True

    def _write_float_quickly(self, bits: int) -> bool:
        """Write what `shortest_float` would, by arithmetic on doubles. Return False if that is too close to call.

        Digits read back as the same float32 if they are nearer to it than half the gap to its neighbour.
        """
        exponent = bits >> 23 & 0xFF
        fraction = bits & 0x7FFFFF
        if exponent == 0:
            return False
        gap = _GAPS[exponent]
        value = (fraction | 0x800000) * gap
        magnitude = _MAGNITUDES[exponent]
        if value >= _POWERS_OF_TEN[60 + magnitude + 1]:
            magnitude += 1

        for count in range(6, 10):
            places = count - 1 - magnitude
            scale = _POWERS_OF_TEN[60 + places]
            digits = int(value * scale + 0.5)
            error = digits - value * scale
            # Below a power of two, floats are twice as close together.
            allowed = gap * scale * (0.25 if fraction == 0 and error < 0 else 0.5)
            if abs(error) > allowed + _MARGIN:
                continue
            if abs(error) > min(allowed, 0.5) - _MARGIN:
                return False
            if bits >> 31:
                self.out.append(MINUS)
            self._write_decimal(digits, places)
            return True
        return False

    def _write_decimal(self, digits: int, places: int) -> None:
        """Write `digits / 10**places` as Python's `repr` writes a float."""
        while digits % 10 == 0:
            digits //= 10
            places -= 1
        count = 1
        while digits >= _WHOLE_POWERS_OF_TEN[count]:
            count += 1
        magnitude = count - 1 - places

        if magnitude < -4 or magnitude >= 16:
            self._write_with_point(digits, count - 1)
            self.out.extend(b"e-" if magnitude < 0 else b"e+")
            self._write_digits(abs(magnitude), 2)
        elif places > 0:
            self._write_with_point(digits, places)
        else:
            self._write_digits(digits * _WHOLE_POWERS_OF_TEN[-places], 1)
            self.out.extend(b".0")

    def _write_with_point(self, digits: int, places: int) -> None:
        unit = _WHOLE_POWERS_OF_TEN[places]
        self._write_digits(digits // unit, 1)
        if places:
            self.out.append(POINT)
            self._write_digits(digits % unit, places)


def value_of(field: Field, bits: int) -> float:
    """Return the float or double that has some bits."""
    if field.kind == FLOAT:
        return _unpack_float(_pack_32_bits(bits))[0]  # type: ignore[no-any-return]
    return _unpack_double(_pack_64_bits(bits))[0]  # type: ignore[no-any-return]


_pack_32_bits: Final = struct.Struct("<I").pack
_pack_64_bits: Final = struct.Struct("<Q").pack
_unpack_float: Final = struct.Struct("<f").unpack
_unpack_double: Final = struct.Struct("<d").unpack


def shortest_float(value: float) -> bytes:
    """Round a float32 to six digits, or to as many more as it takes to read back the same."""
    for count in range(6, 10):
        rounded = float(f"{value:.{count}g}")
        if array("f", [rounded])[0] == value:
            break
    return repr(rounded).encode()
