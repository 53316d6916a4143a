"""Write strings with the escapes of protobuf's text format, which are C's."""

from __future__ import annotations

from typing import Final

from tfproto._codec._byte_set import IS_COMPILED, ByteSet

_NAMED: Final = {b"\n": b"\\n", b"\r": b"\\r", b"\t": b"\\t", b'"': b'\\"', b"'": b"\\'", b"\\": b"\\\\"}


def _escape(byte: int) -> bytes:
    character = bytes([byte])
    return _NAMED.get(character, character if 32 <= byte < 127 else b"\\%03o" % byte)


_ESCAPES: Final = [_escape(byte) for byte in range(256)]
_LENGTHS: Final = bytes([len(escape) for escape in _ESCAPES])
_PADDED: Final = b"".join([escape.ljust(4, b"\0") for escape in _ESCAPES])
_COLUMNS: Final = [b"".join([escape.ljust(4, b"\0")[n : n + 1] for escape in _ESCAPES]) for n in range(4)]
# Decoding with "surrogateescape" turns each byte that is not UTF-8 into the character 0xDC00 plus that byte.
_FOR_TEXT: Final = {byte if byte < 128 else 0xDC00 + byte: _ESCAPES[byte].decode() for byte in range(256)}
_CHUNK: Final = 1 << 14

NEEDS_NO_ESCAPE: Final = ByteSet([byte for byte in range(256) if len(_ESCAPES[byte]) == 1])


def append_escaped(out: bytearray, data: bytes) -> None:
    """Append bytes, with an escape for each that is not printable ASCII."""
    for start in range(0, len(data), _CHUNK):
        chunk = data[start : start + _CHUNK]
        escaped = _escaped_in_a_loop(chunk) if IS_COMPILED else _escaped_by_columns(chunk)
        out += escaped


def _escaped_in_a_loop(chunk: bytes) -> bytearray:
    """Write four bytes for each, and let the next overwrite the padding. Random bytes would defeat a branch."""
    escaped = bytearray(4 * len(chunk))
    target = (
        escaped  # Compiled, this is a pointer. No escape is over four bytes, so `end` stays within bounds.
    )
    end = 0
    for byte in chunk:
        for column in range(4):
            target[end + column] = _PADDED[byte << 2 | column]
        end += _LENGTHS[byte]
    return escaped[:end]


def _escaped_by_columns(chunk: bytes) -> bytearray:
    """Do the same with no loop over the bytes: fill each of the four columns at once, and delete the padding."""
    escaped = bytearray(4 * len(chunk))
    for column in range(4):
        escaped[column::4] = chunk.translate(_COLUMNS[column])
    return escaped.translate(None, b"\0")


def append_escaped_text(out: bytearray, data: bytes) -> None:
    """Append a string field's value, in which characters outside ASCII stay as they are."""
    out += data.decode(errors="surrogateescape").translate(_FOR_TEXT).encode()
