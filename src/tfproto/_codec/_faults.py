"""What the printers and parsers raise. The package's functions turn these into errors that name the message."""

from __future__ import annotations

from collections.abc import Iterable

from tfproto._codec._schema import MAX_ANYS, MAX_DEPTH, Field, Schema

_LONGEST_QUOTE = 60
_LEAST_LIKENESS = (
    0.75  # By difflib's measure, "basepath" and "base_path" have 0.94, and "novel" and "level" 0.6.
)


class Fault(Exception):
    """The input cannot be parsed, or the message cannot be printed.

    Attributes:
        position: The byte of the input at which a parser found this.
        field: The field that it is about, if the parser had not yet begun to write that field.
    """

    def __init__(self, reason: str, position: int = 0, field: Field | None = None) -> None:
        super().__init__(reason)
        self.reason, self.position, self.field = reason, position, field


class PastLimit(Fault):
    """The message is too large, or nested too deeply."""


class Unknown(Fault):
    """The fault is something that the schema lacks, which `ignore_unknown` would pass over."""


def too_deep(position: int = 0) -> PastLimit:
    return PastLimit(f"it is nested too deeply, past protobuf's limit of {MAX_DEPTH} messages", position)


def too_many_anys(position: int = 0) -> PastLimit:
    return PastLimit(f"it has Anys nested more than {MAX_ANYS} deep", position)


def too_large(position: int) -> PastLimit:
    return PastLimit("it is larger than protobuf's limit of 2 GiB", position)


def quoted(text: bytes) -> str:
    """Quote a piece of the input, so that an error stays short and holds no control characters."""
    return repr(text[:_LONGEST_QUOTE].decode(errors="replace")) + (
        "..." if len(text) > _LONGEST_QUOTE else ""
    )


def unexpected(expected: str, data: bytes, position: int, field: Field | None = None) -> Fault:
    """Return the fault for input that is not what the grammar allows here."""
    rest = data[position : position + 4 * _LONGEST_QUOTE].decode(errors="ignore")
    if not rest:
        found = "the end of the input"
    elif not rest[0].isprintable() or not rest[0].isascii():
        import unicodedata

        found = f"the character U+{ord(rest[0]):04X} {unicodedata.name(rest[0], '')}".rstrip()
    else:
        found = quoted((rest.split() or [" "])[0].encode())
    return Fault(f"expected {expected}, not {found}", position, field)


def no_such_field(schema: Schema, name: bytes, names: Iterable[bytes], position: int) -> Fault:
    return _lacks(f"{schema.name} has no field {quoted(name)}", name, names, position)


def no_such_enum_value(field: Field, name: bytes, position: int) -> Fault:
    reason = f"{field.descriptor.enum_type.full_name} has no value {quoted(name)}"
    return _lacks(reason, name, field.enum_bits, position)


def _lacks(reason: str, name: bytes, names: Iterable[bytes], position: int) -> Fault:
    """A name that is close to a real one is taken for a slip of the hand, and skipping it is not advised."""
    nearest = _nearest(name[:_LONGEST_QUOTE].decode(errors="replace"), [each.decode() for each in names])
    if nearest is None:
        return Unknown(reason, position)
    return Fault(f"{reason}; did you mean {nearest!r}?", position)


def _nearest(name: str, names: list[str]) -> str | None:
    import difflib

    by_lower_case = {each.lower(): each for each in names}
    for lowered, each in by_lower_case.items():
        if lowered.partition("_")[2] == name.lower() and each.isupper():  # FLOAT for DT_FLOAT.
            return each
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=_LEAST_LIKENESS)
    return by_lower_case[close[0]] if close else None


def out_of_range(field: Field, written: bytes, position: int) -> Fault:
    if field.is_closed_enum:
        return Fault(f"{field.descriptor.enum_type.full_name} has no value {quoted(written)}", position)
    largest = field.largest
    smallest = -largest - 1 if field.is_signed else 0
    return Fault(f"this field cannot hold {quoted(written)}, only {smallest} to {largest}", position)


def given_twice(field: Field, earlier: Field, position: int) -> Fault:
    if earlier is field:
        hint = "" if field.is_repeated else ", but is not a list"
        return Fault(f"this field is given twice{hint}", position, field)
    oneof = field.descriptor.containing_oneof.name
    return Fault(f"{earlier.name} is given too, and the oneof {oneof!r} holds only one", position, field)


def unknown_type(url: str, position: int) -> Fault:
    return Fault(f"an Any holds the unknown type {url[:200]!r}; import the module that defines it", position)
