"""One message in one file: binary, text or JSON."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast, get_args

from google.protobuf.message import Message

from tfproto import _pool, _wire
from tfproto._facade import _other_framings, _text
from tfproto._facade._builder import Builder
from tfproto._io import _files, _names, _streams
from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE, M, _gzip, _lines
from tfproto._wire._foreign import canonical_name, unwrap
from tfproto.errors import DecodeError, Error, ExistsError, LimitError, Remedy

if TYPE_CHECKING:
    from tfproto._codec._fit import Fit

Format: TypeAlias = Literal["binary", "text", "json"]

_FORMATS: tuple[Format, ...] = get_args(Format)
_SAVED_MODEL = "tensorflow.SavedModel"
_HEAD_SIZE = 1 << 16
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")
LFS_POINTER = "a Git LFS pointer"
_PLACEHOLDER = re.compile(
    rb"(?P<lfs>version https://git-lfs)|(?:\xef\xbb\xbf)?(?:\s*<!doctype html|<html[\s>])", re.IGNORECASE
)
# What people keep in files of their own, and so mistake for one another. Much reads as the last.
_USUAL_CLASSES = (
    *("tensorflow.SavedModel", "tensorflow.GraphDef", "tensorflow.MetaGraphDef", "tensorflow.OpList"),
    *("tensorflow.Example", "tensorflow.SequenceExample", "tensorflow.TensorProto", "tensorflow.Event"),
    *("xla.HloProto", "xla.HloModuleProto", "tensorflow.ConfigProto"),
)


def format_of(path: AnyPath) -> Format:
    """Return the format that a name states, or else binary."""
    stated = _names.format_of(path)
    return stated if stated in _FORMATS else "binary"


def _check_format(format: object) -> None:
    if format is not None and format not in _FORMATS:
        raise ValueError(f"format must be 'binary', 'text' or 'json', not {format!r}")


def placeholder(head: bytes) -> str | None:
    """Name what a failed download or checkout leaves in place of a file, if that is how a file starts."""
    match = _PLACEHOLDER.match(head)
    if match is None:
        return None
    return LFS_POINTER if match["lfs"] else "an HTML page"


def refuse_placeholder(head: bytes, path: object = None) -> None:
    if name := placeholder(head):
        advice = "run `git lfs pull`" if name == LFS_POINTER else "download it again"
        raise DecodeError(f"this is {name}, not the file itself; {advice}", path=path)


def read_contents(file: Any, max_size: int) -> bytes:
    """Return all of a message's file, expanded if it is compressed with gzip."""
    data = _streams.read_whole(file, max_size)
    if not data.startswith(_gzip.MAGIC):  # No message starts so, in any format.
        return data
    expander, expanded = _gzip.Expander(), bytearray()
    for piece in expander.feed(data):
        expanded += piece
        if len(expanded) > max_size:
            raise _wire.too_large(len(expanded), max_size)
    expander.close()
    return bytes(expanded)


def load(
    path: AnyPath,
    cls: type[M],
    *,
    format: Format | None = None,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
) -> M:
    """Read the message in a file, which may be compressed with gzip.

        >>> import tfproto
        >>> tfproto.save(tfproto.OpDef(name="Add"), "memory://demo/op.pbtxt")
        >>> tfproto.load("memory://demo/op.pbtxt", tfproto.OpDef)
        OpDef(name='Add')

    Args:
        path: A path or URL.
        cls: The class of the message.
        format: "binary", "text" or "json". By default the name tells: .pb is binary, .pbtxt, .txtpb, .config
            and the like are text, and .json is JSON. A further .gz does not count. If the name states no
            format, the contents tell. Text and JSON are UTF-8.
        ignore_unknown: Skip fields in text or JSON that the schema lacks. Binary files keep theirs.
        max_size: The most bytes that the file may have, both as it is stored and expanded.

    Raises:
        DecodeError: The file does not hold such a message, or plainly holds one of another class.
    """
    _wire.check_class(cls)
    _wire.check_limit(max_size)
    _check_format(format)
    place = Location(path)
    try:
        with place.storage.stream(place, at_once=True) as file:
            data = read_contents(file, max_size)
        return _parse_named_file(cls, data, place, format, ignore_unknown)
    except Error as error:
        error.at(place)
        raise


def _parse_named_file(
    cls: type[M], data: bytes, path: Location, format: Format | None, ignore_unknown: bool
) -> M:
    try:
        return parse_file(cls, data, format or format_of(path), ignore_unknown)
    except DecodeError as error:
        actual = next((each.value for each in error.remedies if each.argument == "format"), None)
        if format or not actual or not _contents_decide(path, data):
            raise
    return parse_file(cls, data, cast(Format, actual), ignore_unknown)


def _contents_decide(path: AnyPath, data: bytes) -> bool:
    """Tell whether a file may be read in another format than `format_of` gives, without being asked."""
    stated = _names.format_of(path)
    # Earlier releases saved binary under some names that mean text, such as models.conf.
    return stated not in _FORMATS or (stated == "text" and bool(_CONTROL_CHARACTER.search(data)))


def parse_file(cls: type[M], data: bytes, format: Format, ignore_unknown: bool = False) -> M:
    """As `parse_as`, but an error also tells which format or class the contents do have."""
    refuse_placeholder(data)
    try:
        if format != "binary":
            return _parse_text_file(cls, data, format, ignore_unknown)
        message, fit = _parse_binary(cls, data)
    except DecodeError as error:
        _other_framings.refuse_tfrecord(data)
        _lines.refuse_json_lines(data)
        if not isinstance(error, LimitError):
            _explain(error, cls, data, format)
        raise
    # What is odd may be a newer TensorFlow's, unless another class explains the file better.
    if fit.is_doubtful:
        doubt = DecodeError(f"not a valid {cls.DESCRIPTOR.full_name}: its fields are those of another type")
        if _explain(doubt, cls, data, format):
            raise doubt
    return message


def parse_as(cls: type[M], data: bytes, format: Format, ignore_unknown: bool = False) -> M:
    """Parse a file's contents. Those that are plainly of another class are a DecodeError too."""
    if format != "binary":
        return _parse_text_file(cls, data, format, ignore_unknown)
    return _parse_binary(cls, data)[0]


def _parse_binary(cls: type[M], data: bytes) -> tuple[M, Fit]:
    message = _wire.parse(cls, data)
    fit = _text.fit(cls, data)
    if fit.misfit:
        raise DecodeError(f"not a valid {cls.DESCRIPTOR.full_name}: {fit.misfit}")
    return message, fit


def _explain(error: DecodeError, cls: type[Message], data: bytes, format: Format) -> bool:
    """Add to an error the format or the class that the data does have. Tell whether one was found."""
    actual = format_by_start(cls, data) or (_reads_whole(cls, data, "binary") and "binary")
    if actual == format:
        return False
    if actual:
        error.reason = f"it was read as {format}, but holds a {cls.DESCRIPTOR.full_name} as {actual}"
        error.remedies, error.offset = (Remedy("format", actual),), None
        return True
    for name in _USUAL_CLASSES:
        if _reads_whole(_pool.class_named(name), data, format):
            error.reason += f"; it reads as a {name}"
            return True
    return False


def format_by_start(cls: type[Message], data: bytes) -> Format | None:
    """Return "text" or "json" if the data starts with a field of the class in that format."""
    head = data[:_HEAD_SIZE].decode("utf-8-sig", "replace")
    return cast("Format | None", _text.parsing().format_by_start(cls, head))


def _reads_whole(cls: type[Message], data: bytes, format: Format) -> bool:
    with suppress(DecodeError):
        message = parse_as(cls, data, format)
        fit = _text.fit(cls, data if format == "binary" else message.SerializePartialToString())
        return bool(data) and not (fit.is_doubtful or fit.has_unknown_fields)
    return False


def with_line_feeds(data: bytes) -> bytes:
    """A file whose lines end in carriage returns alone would be one line, and so one comment, to the parsers."""
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def _parse_text_file(cls: type[M], data: bytes, format: Format, ignore_unknown: bool) -> M:
    """Parse text or JSON, but do not let the skipping of unknown fields turn another kind of file into nothing."""
    parse, data = _text.parsing().parse, with_line_feeds(data)
    try:
        return cast(M, parse(cls, data, format))
    except DecodeError as error:
        if not (ignore_unknown or error.remedies):
            raise
        strict_error = error
    message: M = parse(cls, data, format, ignore_unknown=True)
    if _is_empty(message) and (message.ListFields() or not format_by_start(cls, data)):
        strict_error.reason += "; it seems to be of another type"
        strict_error.remedies = ()
    elif ignore_unknown:
        return message
    raise strict_error


def _is_empty(message: Message) -> bool:
    """Tell whether a message has nothing, or only lists of messages that have nothing."""
    for field, value in message.ListFields():
        if isinstance(value, Message) or not field.message_type:
            return False
        if not all(isinstance(item, Message) and not item.ListFields() for item in value):
            return False
    return True


def save(
    message: Message | Builder[Any],
    path: AnyPath,
    *,
    format: Format | None = None,
    ignore_unknown: bool = False,
) -> None:
    """Write a message to a file, in the format that `load` would expect. A failure leaves the old file.

        >>> import tfproto
        >>> tfproto.save(tfproto.OpDef(name="Add"), "memory://demo/op.json")

    Args:
        message: A message of any package, or a Builder.
        path: A path or URL. If it ends in .gz, the file is compressed.
        format: "binary", "text" or "json". By default the name tells, as for `load`. If it states no format,
            the file is binary, unless it replaces one that holds text or JSON.
        ignore_unknown: Leave out the unknown fields, which text and JSON cannot hold. Binary keeps them.

    Raises:
        UsageError: The format cannot hold all of the message, or the name means another kind of file.
        FileExistsError: A SavedModel's own file would be replaced by another type of message.
        OSError: The file cannot be written.
    """
    message, place = unwrap(message), Location(path)
    _check_format(format)
    data = serialize_as(message, format or _format_to_save(place, type(message)), ignore_unknown)
    if canonical_name(message) != _SAVED_MODEL:
        _protect_saved_model(place, message)
    with _files.writing(place) as file:
        file.write(data)


def _format_to_save(path: Location, cls: type[Message]) -> Format:
    override = Remedy("format", purpose="to use this name regardless")
    format = cast(Format, _names.format_to_write(path, *_FORMATS, remedies=[override]))
    if _names.format_of(path) is None:
        with suppress(FileNotFoundError, PermissionError, DecodeError):
            return _format_of_old_file(path, cls)
    return format


def _format_of_old_file(path: Location, cls: type[Message]) -> Format:
    """Return "text" or "json" if the file that is about to be replaced holds that, and otherwise "binary"."""
    if not path.is_file():
        return "binary"
    # A local file that is written in place is one such as /dev/stdout, which is added to and not replaced.
    if not path.is_remote and (descriptor := path.storage.in_place(path)):
        with descriptor:
            return "binary"
    with _files.reading(path) as file:
        head = file.read(_HEAD_SIZE)
    if head.startswith(_gzip.MAGIC):
        head = next(_gzip.Expander().feed(head), b"")
    if format := format_by_start(cls, head):
        return format
    if _CONTROL_CHARACTER.search(head):
        return "binary"
    # It may be comments, or text of another class. But a binary message of strings can be printable too.
    with _files.reading(path) as file, suppress(DecodeError):
        _wire.parse(_pool.class_named("google.protobuf.Empty"), read_contents(file, MAX_SIZE))
        return "binary"
    return "json" if head.lstrip().startswith(b"{") else "text"


def _protect_saved_model(path: Location, message: Message) -> None:
    """Refuse to replace a SavedModel's file, or to hide its saved_model.pbtxt behind a saved_model.pb."""
    for place in dict.fromkeys([path, path.resolved()]):
        if place.name not in _names.MODEL_FILES:
            continue
        for name in _names.MODEL_FILES[_names.MODEL_FILES.index(place.name) :]:
            if _holds_saved_model(place.with_name(name)):
                raise ExistsError(
                    f"this file belongs to a SavedModel, which would no longer load with a "
                    f"{message.DESCRIPTOR.full_name} in it; save the whole SavedModel message, or choose another name",
                    path=path,
                )


def _holds_saved_model(path: Location) -> bool:
    """People also give a SavedModel's file name to plain graphs, which need no protection."""
    with suppress(FileNotFoundError, DecodeError):
        return bool(load(path, _pool.class_named(_SAVED_MODEL), ignore_unknown=True).meta_graphs)
    return False


def serialize_as(message: Message, format: Format, ignore_unknown: bool = False) -> bytes | bytearray:
    """Return a file's contents. Raise UsageError if the format cannot hold all of the message."""
    if format == "binary":
        return message.SerializeToString(deterministic=True)
    if format == "text":
        return cast(bytearray, _text.printing().to_text(message, ignore_unknown=ignore_unknown))
    json: bytearray = _text.printing().to_json(message, ignore_unknown=ignore_unknown)
    json += b"\n"
    return json
