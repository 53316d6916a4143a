"""Files of one message that is no model, and telling them from delimited streams."""

from __future__ import annotations

import re
from collections.abc import Sized
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from google.protobuf.message import Message

import tfproto
from tfproto import _wire
from tfproto._io._location import Location
from tfproto._wire import _unknown
from tfproto.errors import DecodeError
from tfproto.formats import _recognise
from tfproto.formats.files._checking import Checking
from tfproto.formats.files._found import Found, Kind, UsageError, message_class
from tfproto.formats.files._meter import Meter
from tfproto.formats.files._probe import Probe

_SAMPLE = 32
_PROFILE = "tensorflow.profiler.XSpace"
_FIRST_PLANE = re.compile(
    rb"\x0a[\x80-\xff]{0,4}.(?:\x08.{1,10}?)?\x12.(?:/host:|/device:|Task Environment)", re.DOTALL
)
_BY_ENDING = {
    "fingerprint.pb": "tensorflow.FingerprintDef",
    ".xplane.pb": _PROFILE,
    "keras_metadata.pb": "SavedMetadata",
}


def recognise(probe: Probe) -> Found | None:
    if probe.given.message is not None and not probe.is_listed:
        return None
    if _FIRST_PLANE.match(probe.head):
        return probe.holds(Kind.MESSAGE, tfproto.find_message(_PROFILE))
    with suppress(DecodeError):
        if 32 < len(probe.head) < 256:
            found = _wire.parse(tfproto.FingerprintDef, probe.head)
            hashes = (found.saved_model_checksum, found.graph_def_program_hash)
            if min(hashes) >> 32 and found.version.producer and not _unknown.of(found):
                return probe.holds(Kind.MESSAGE, tfproto.FingerprintDef)
    return None


def recognise_damaged(probe: Probe) -> Found | None:
    if probe.given.message is None or probe.is_listed:
        for ending, name in _BY_ENDING.items():
            if probe.name.endswith(ending):
                return probe.holds(Kind.MESSAGE, tfproto.find_message(name))
    return None


def of_given_class(probe: Probe) -> Found:
    """Work out whether a file is one message of the caller's class, or a stream of them."""
    cls = message_class(probe.given)
    one, stream = probe.holds(Kind.MESSAGE, cls), probe.holds(Kind.DELIMITED, cls)
    if _recognise.format_and_class(Location(probe.path), probe.head, [cls])[0] != "binary":
        return one
    sample: list[Message] = []
    is_intact = False
    with suppress(DecodeError):
        sample.extend(islice(tfproto.read_delimited(probe.path, cls, max_size=one.max_size), _SAMPLE))
        is_intact = True
    fits_stream = bool(sample) and all(map(_recognise.fits_schema, sample))
    if fits_stream and len(sample) == _SAMPLE:
        return stream
    whole = _if_it_fits(one)
    if whole is None:
        return stream if fits_stream else one
    if not (fits_stream and is_intact):
        return one
    one_is_odd, stream_is_odd = bool(_unknown.of(whole)), any(map(_unknown.of, sample))
    if one_is_odd == stream_is_odd:
        reason = "this reads as one message and as a stream; pass kind='message' or kind='delimited'"
        raise UsageError(reason, path=probe.path)
    return stream if one_is_odd else one


def _if_it_fits(found: Found) -> Message | None:
    with suppress(DecodeError):
        message = whole_message(found)
        return message if _recognise.fits_schema(message) else None
    return None


def reads_as_message(probe: Probe) -> bool:
    return _if_it_fits(replace(probe.given, kind=Kind.MESSAGE)) is not None


def whole_message(found: Found) -> Message:
    cls = message_class(found)
    format = _recognise.format_and_class(
        Location(found.path), _recognise.head_of(Location(found.path)), [cls]
    )[0]
    return tfproto.load(
        found.path, cls, format=format, ignore_unknown=found.ignore_unknown, max_size=found.max_size
    )


def describe(found: Found, meter: Meter, tags: str | None) -> dict[str, Any]:
    message = whole_message(found)
    fields = {field.name: _count(value) for field, value in message.ListFields()}
    return {"type": message.DESCRIPTOR.full_name, "bytes": message.ByteSize(), "fields": fields}


def _count(value: object) -> int:
    return len(value) if isinstance(value, Sized) and not isinstance(value, (str, bytes, Message)) else 1


def verify(found: Found, checking: Checking) -> None:
    whole_message(found)
