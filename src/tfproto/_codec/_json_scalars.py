"""The less usual spellings of numbers and bytes that protobuf's JSON allows. Each function gives None for no value."""

from __future__ import annotations

import binascii
import math
import re

_NUMBER = re.compile(rb"([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,9}))?")
_NOT_FINITE = {b"NaN": math.nan, b"Infinity": math.inf, b"-Infinity": -math.inf}
_MOST_DIGITS = 20  # Of a number that fits in 64 bits.

_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def is_number(text: bytes) -> bool:
    return _NUMBER.fullmatch(text) is not None


def not_finite(text: bytes) -> float | None:
    return _NOT_FINITE.get(text)


def whole_number(text: bytes) -> int | None:
    """Return the exact value of a number such as `1e3` or `2.0`, if it is whole and at most 64 bits long."""
    match = _NUMBER.fullmatch(text)
    if not match:
        return None
    sign, whole, fraction, exponent = match.groups(b"")
    digits = (whole + fraction).lstrip(b"0")
    significant = digits.rstrip(b"0")
    if not significant:
        return 0
    zeros = int(exponent or 0) - len(fraction) + len(digits) - len(significant)
    if zeros < 0 or len(significant) + zeros > _MOST_DIGITS:
        return None
    value = int(sign + significant + b"0" * zeros)
    return None if abs(value) >> 64 else value


def from_base64(text: bytes) -> bytes | None:
    """Decode base64 in either alphabet, with or without padding and line breaks."""
    standard = text.translate(_FROM_URL_SAFE, b"\r\n")
    try:
        value = binascii.a2b_base64(standard + b"==")
    except binascii.Error:
        return None
    # The decoder drops whatever is not base64, so plain words would pass as other bytes. The text must come back.
    again = binascii.b2a_base64(value, newline=False)
    if again == standard:
        return value
    unpadded = again.rstrip(b"=")
    if unpadded == standard:
        return value
    # protobuf's conformance suite has URL-safe text whose last character has bits to spare that are not zero.
    is_url_safe = text[-1:] in (b"-", b"_")
    return (
        value if is_url_safe and standard[:-1] == unpadded[:-1] and len(standard) == len(unpadded) else None
    )
