"""JSON Lines: one message on each line. They are read and written by the machinery of delimited streams."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import IO, Any

from google.protobuf.message import Message

from tfproto import _pool, _wire
from tfproto._facade import _delimited, _other_framings, _text
from tfproto._facade._builder import Builder
from tfproto._facade._delimited_readers import DelimitedReader
from tfproto._facade._reading import OnError, Reading
from tfproto._io import _streams
from tfproto._io._location import UPath
from tfproto._io._streams import Readable, Socket, Writable
from tfproto._wire import MAX_SIZE, M, _gzip, _lines
from tfproto._wire._foreign import unwrap
from tfproto.errors import DecodeError, Error, TruncatedError

_NEVER_IN_JSON = bytes(byte for byte in range(0x20) if byte not in b"\t\n\r")


def read_jsonl(
    source: str | os.PathLike[str] | UPath | bytes | bytearray | memoryview | Readable | Socket,
    cls: type[M],
    *,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
    on_error: OnError = None,
) -> DelimitedReader[M]:
    """Iterate over JSON Lines, which may be compressed with gzip. Blank lines are skipped.

    Args:
        source: A path or URL, bytes, or a binary stream or socket, which is read ahead and left open.
        cls: The class of the messages.
        ignore_unknown: Skip the fields that the schema lacks.
        max_size: The most bytes that one line may have.
        on_error: Called with the error for each line that does not parse, after which reading goes on.

    Raises:
        OSError: The file cannot be opened.
        DecodeError: While iterating, after the messages that precede the fault, with its line and column.

    Example:
        >>> from tfproto import OpDef, read_jsonl
        >>> list(read_jsonl(b'{"name": "Add"}\\n{"name": "Abs"}\\n', OpDef))
        [OpDef(name='Add'), OpDef(name='Abs')]
    """
    _wire.check_class(cls)
    parse = _text.parsing().parse

    def parse_line(numbered_line: tuple[int, bytes]) -> Any:
        number, line = numbered_line
        return parse(cls, line, "json", ignore_unknown=ignore_unknown, first_line=number)

    return _reader(source, cls, parse_line, max_size, on_error)


def unparsed(source: Any, max_size: int) -> DelimitedReader[tuple[int, bytes]]:
    """Iterate over the number and the bytes of each line that is not blank."""
    return _reader(source, _pool.class_named("google.protobuf.Empty"), tuple, max_size, None)


def _reader(
    source: Any, cls: type[Message], parse_line: Callable[[Any], Any], max_size: int, on_error: OnError
) -> DelimitedReader[Any]:
    framer = _lines.LineFramer(max_size)
    return DelimitedReader(
        Reading(source, cls, framer, parse_line, on_error, check_head=_other_framings.refuse_tfrecord)
    )


def write_jsonl(
    target: str | os.PathLike[str] | UPath | Writable | Socket,
    messages: Iterable[Message | Builder[Any]],
    *,
    append: bool = False,
    ignore_unknown: bool = False,
    proto_names: bool = False,
    defaults: bool = False,
    enums_as_ints: bool = False,
) -> int:
    """Write each message as one line of JSON, and return how many there were.

    Args:
        target: A path or URL, which is replaced only once all are written, and compressed if it ends
            in .gz. Or a binary stream or socket, which gets each line as it comes, and is neither
            flushed nor closed.
        messages: Messages of any package, or Builders.
        append: Add to a local file, or make it, as for `write_delimited`.
        ignore_unknown: Leave out the unknown fields, which JSON cannot hold.
        proto_names: As for `Message.to_json`.
        defaults: As for `Message.to_json`.
        enums_as_ints: As for `Message.to_json`.

    Raises:
        TypeError: An item is not a message, or the stream is in text mode.
        UsageError: JSON cannot hold all of a message, or the name means another format.
        DecodeError: The file to append to ends inside a message.

    Example:
        >>> from tfproto import OpDef, write_jsonl
        >>> write_jsonl("memory://ops.jsonl", [OpDef(name="Add"), OpDef(name="Abs")])
        2
    """
    to_json = _text.printing().to_json
    count = 0
    with _delimited.writing(target, "jsonl", append, _check_last_line) as stream:
        for message in messages:
            try:
                line = to_json(
                    unwrap(message),
                    indent=None,
                    ignore_unknown=ignore_unknown,
                    proto_names=proto_names,
                    defaults=defaults,
                    enums_as_ints=enums_as_ints,
                )
            except Error as error:
                raise error.at(index=count) from None
            _streams.write_all(stream, bytes(line) + b"\n")
            count += 1
    return count


def _check_last_line(file: IO[bytes]) -> bytes:
    """Return the line break that a file lacks, if any. Raise if its last line is unfinished."""
    last_line = bytearray()
    data = file.read(_streams.CHUNK)
    expander = _gzip.Expander() if data.startswith(_gzip.MAGIC) else None
    while data:
        for piece in expander.feed(data) if expander else [data]:
            if len(piece.translate(None, _NEVER_IN_JSON)) != len(piece):
                raise DecodeError("this is binary data, not JSON Lines in UTF-8; choose another file")
            _, line_break, rest = piece.rpartition(b"\n")
            if line_break:
                last_line.clear()
            last_line += rest
        data = file.read(_streams.CHUNK)
    if expander:
        expander.close()
    if not (_lines.is_blank(bytes(last_line)) or _is_whole_object(last_line)):
        raise TruncatedError("the last line is not a whole JSON object; finish it or remove it")
    return b"\n" if last_line else b""


def _is_whole_object(line: bytearray) -> bool:
    try:
        return isinstance(_pool.imported("json").loads(line), dict)
    except (ValueError, RecursionError):
        return False
