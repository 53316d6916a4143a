"""Print a message as text or JSON, in UTF-8."""

from __future__ import annotations

from google.protobuf.message import EncodeError, Message

from tfproto import _kernel
from tfproto._codec import _faults
from tfproto._codec._json_printer import JsonPrinter
from tfproto._codec._schema import schema_of
from tfproto._codec._text_printer import print_text
from tfproto.errors import Error, LimitError, Remedy, UsageError


def to_text(message: Message, *, ignore_unknown: bool = False, show_unknown: bool = False) -> bytearray:
    try:
        return print_text(schema_of(message.DESCRIPTOR), _wire_bytes(message), ignore_unknown, show_unknown)
    except (_faults.Fault, RecursionError) as fault:
        raise _error(message, "text", fault) from None


def to_json(
    message: Message,
    *,
    indent: int | None = 2,
    ignore_unknown: bool = False,
    proto_names: bool = False,
    defaults: bool = False,
    enums_as_ints: bool = False,
) -> bytearray:
    printer = JsonPrinter(indent, ignore_unknown, proto_names, defaults, enums_as_ints)
    try:
        return printer.print_all(schema_of(message.DESCRIPTOR), _wire_bytes(message))
    except (_faults.Fault, RecursionError) as fault:
        raise _error(message, "JSON", fault) from None


def _wire_bytes(message: Message) -> bytes:
    try:
        data = message.SerializePartialToString()
    except (EncodeError, ValueError):
        raise _faults.PastLimit(
            "it is nested too deeply, or is larger than protobuf's limit of 2 GiB"
        ) from None
    if not _kernel.loops:
        _kernel.note_missing(len(data))
    return data


def _error(message: Message, form: str, fault: _faults.Fault | RecursionError) -> Error:
    name = message.DESCRIPTOR.full_name
    if isinstance(fault, RecursionError):
        fault = _faults.too_deep()
    if isinstance(fault, _faults.Unknown):
        reason = f"this {name} has unknown fields, such as {fault.reason}, which {form} cannot hold"
        return UsageError(reason, remedies=[Remedy("ignore_unknown", True, "to leave them out")])
    kind = LimitError if isinstance(fault, _faults.PastLimit) else UsageError
    return kind(f"this {name} cannot be written as {form}: {fault.reason}")
