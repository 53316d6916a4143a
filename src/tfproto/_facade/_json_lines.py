"""JSON Lines: one message on each line. They are read and written by the machinery of delimited streams."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import IO, Any

from google.protobuf.message import Message

from tfproto import _wire
from tfproto._facade import _delimited, _text
from tfproto._facade._builder import Builder
from tfproto._facade._delimited_readers import DelimitedReader
from tfproto._facade._reading import OnError, Reading
from tfproto._io import _streams
from tfproto._io._location import UPath
from tfproto._io._streams import Readable, Socket, Writable
from tfproto._wire import MAX_SIZE, M, _gzip, _other_framings
from tfproto._wire._foreign import unwrap
from tfproto._wire._lines import LineFramer
from tfproto.errors import Error, TruncatedError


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

    framer = LineFramer(max_size)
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
        DecodeError: The file to append to does not end with a line break.

    Example:
        >>> from tfproto import OpDef, write_jsonl
        >>> write_jsonl("memory://ops.jsonl", [OpDef(name="Add"), OpDef(name="Abs")])
        2
    """
    to_json = _text.printing().to_json
    count = 0
    with _delimited.writing(target, "jsonl", append, _check_ends_with_line_break) as stream:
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


def _check_ends_with_line_break(file: IO[bytes]) -> None:
    """A line that is added to an unfinished one would spoil both."""
    last_byte = b"\n"
    data = file.read(_streams.CHUNK)
    expander = _gzip.Expander() if data.startswith(_gzip.MAGIC) else None
    while data:
        for piece in expander.feed(data) if expander else [data]:
            last_byte = piece[-1:] or last_byte
        data = file.read(_streams.CHUNK)
    if expander:
        expander.close()
    if last_byte != b"\n":
        raise TruncatedError("the last line has no line break; if that line is whole, add one after it")
