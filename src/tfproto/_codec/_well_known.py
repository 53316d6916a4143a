"""Timestamp, Duration and FieldMask, each of which JSON writes as one string.

Their fields come and go as a list of names and values. A value that has no such string is a ValueError.
"""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from typing import Any

Fields = list[tuple[str, Any]]

_EPOCH = datetime(1970, 1, 1)
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # The years 1 to 9999.
_LONGEST_DURATION = 315_576_000_000  # 10,000 years.
_NANOS_IN_A_SECOND = 10**9

_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d)(?:\.(\d{1,9}))?(?:Z|([+-])([01]\d|2[0-3]):([0-5]\d))",
    re.ASCII,
)
_DURATION = re.compile(r"(-?)(\d{1,20})(?:\.(\d{1,9}))?s", re.ASCII)


def to_string(type_name: str, fields: Fields) -> str:
    if type_name == "google.protobuf.FieldMask":
        return ",".join(_in_camel_case(path.decode()) for _, path in fields)
    seconds, nanos = dict(fields).get("seconds", 0), dict(fields).get("nanos", 0)
    if type_name == "google.protobuf.Timestamp":
        return _print_timestamp(seconds, nanos)
    return _print_duration(seconds, nanos)


def from_string(type_name: str, text: str) -> Fields:
    if type_name == "google.protobuf.FieldMask":
        return [("paths", _in_snake_case(path).encode()) for path in text.split(",") if path]
    seconds, nanos = (
        _parse_timestamp(text) if type_name == "google.protobuf.Timestamp" else _parse_duration(text)
    )
    return [("seconds", seconds), ("nanos", nanos)]


def _print_timestamp(seconds: int, nanos: int) -> str:
    if not (_FIRST_SECOND <= seconds <= _LAST_SECOND and 0 <= nanos < _NANOS_IN_A_SECOND):
        raise ValueError(
            f"a Timestamp of {seconds} seconds and {nanos} nanos is not a time in the years 1 to 9999"
        )
    return f"{(_EPOCH + timedelta(seconds=seconds)).isoformat()}{_fraction(nanos)}Z"


def _parse_timestamp(text: str) -> tuple[int, int]:
    match = _TIMESTAMP.fullmatch(text)
    if not match:
        raise ValueError("expected a time such as '2024-01-31T09:30:00Z'")
    year, month, day, hour, minute, second = map(int, match.groups()[:6])
    fraction, zone_sign, zone_hours, zone_minutes = match.groups()[6:]
    seconds = (datetime(year, month, day, hour, minute, second) - _EPOCH) // timedelta(seconds=1)
    if zone_sign:
        seconds -= int(f"{zone_sign}1") * (3600 * int(zone_hours) + 60 * int(zone_minutes))
    if not _FIRST_SECOND <= seconds <= _LAST_SECOND:
        raise ValueError("a Timestamp must be in the years 1 to 9999")
    return seconds, _nanos(fraction)


def _print_duration(seconds: int, nanos: int) -> str:
    if abs(seconds) > _LONGEST_DURATION or abs(nanos) >= _NANOS_IN_A_SECOND or seconds * nanos < 0:
        raise ValueError(
            f"a Duration of {seconds} seconds and {nanos} nanos is out of range, or has mixed signs"
        )
    return f"{'-' if seconds < 0 or nanos < 0 else ''}{abs(seconds)}{_fraction(abs(nanos))}s"


def _parse_duration(text: str) -> tuple[int, int]:
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError("expected a duration such as '1.5s'")
    sign, seconds = -1 if match[1] else 1, int(match[2])
    if seconds > _LONGEST_DURATION:
        raise ValueError("a Duration cannot be longer than 10,000 years")
    return sign * seconds, sign * _nanos(match[3])


def _fraction(nanos: int) -> str:
    """Return a fraction of a second with 0, 3, 6 or 9 digits."""
    digits = f"{nanos:09}"
    while digits.endswith("000"):
        digits = digits[:-3]
    return f".{digits}" if digits else ""


def _nanos(fraction: str | None) -> int:
    return int((fraction or "").ljust(9, "0"))


def _in_camel_case(path: str) -> str:
    camel_case = re.sub("_([a-z])", lambda match: match[1].upper(), path)
    if not path or "_" in camel_case or "," in path or _in_snake_case(camel_case) != path:
        raise ValueError(f"a FieldMask's path {path!r} would not read back from its camelCase form")
    return camel_case


def _in_snake_case(path: str) -> str:
    if "_" in path:
        raise ValueError("a FieldMask's paths are written in camelCase, without underscores")
    return re.sub("[A-Z]", lambda match: "_" + match[0].lower(), path)
