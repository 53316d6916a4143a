"""TensorProto to and from arrays. A tensor that is read has the values that TensorFlow's C++ parser gives."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from google.protobuf.message import Message

from tfproto import Builder, _wire, convert
from tfproto._wire import MAX_SIZE
from tfproto._wire._foreign import unwrap
from tfproto.errors import DecodeError, LimitError, Remedy
from tfproto.formats._arrays import _coercion, _dtypes, _raw, _shapes, _typed_fields
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._arrays._shapes import Shape
from tfproto.formats._finding._layout import MAX_DEPTH
from tfproto.formats.tensors import _variants
from tfproto.formats.tensors._values import OptionalValue, Ragged, TensorList
from tfproto.pb.tensorflow import ResourceHandleProto, TensorProto, VariantTensorDataProto

_ROOM = MAX_SIZE - 1024  # What is left of a message for values, after the dtype and shape.
_EMPTY_MESSAGE_SIZE = 512  # Roughly the memory that protobuf takes for one.
_TYPED_FIELDS = frozenset(dtype.field for dtype in _dtypes.TABLE)
_MESSAGE_CLASSES: dict[str, Any] = {"variant": VariantTensorDataProto, "resource": ResourceHandleProto}


def to_numpy(proto: Message | Builder[Any], *, max_size: int = MAX_SIZE, max_depth: int = MAX_DEPTH) -> Array:
    """Return the values of a TensorProto, tfproto's or another package's, as a new array.

    Strings are an object array of `bytes`. Variants are an object array of `TensorList`,
    `OptionalValue`, `Ragged`, or for other types the `VariantTensorDataProto`.

    Args:
        proto: The tensor.
        max_size: The most bytes that short value lists may expand to, all together.
        max_depth: How deeply variants may nest.

    Raises:
        TypeError: It is not a TensorProto.
        DecodeError: The message is empty, it has more values than its shape holds, or they are in the field
            of another dtype.
        LimitError: It is past `max_size` or `max_depth`.
        UnsupportedError: The dtype is unknown.

    Example:
        >>> to_numpy(TensorProto(dtype="DT_INT32", tensor_shape={"dim": [{"size": 3}]}, int_val=[1, 2]))
        array([1, 2, 2], dtype=int32)
    """
    return Decoder(max_size, max_depth).tensor(proto)


class Decoder:
    """Decodes several tensors, such as the inputs of one request, within one budget.

    The arguments are as for `to_numpy`, but `max_size` is for all the tensors together.

    Example:
        >>> decoder = Decoder(max_size=1 << 20)
        >>> [decoder.tensor(from_numpy(value)).tolist() for value in (1, [2.5])]
        [1, [2.5]]
    """

    __slots__ = ("_depth_left", "_size_left")

    def __init__(self, max_size: int = MAX_SIZE, max_depth: int = MAX_DEPTH) -> None:
        self._size_left = max_size
        self._depth_left = max_depth

    def tensor(self, proto: Message | Builder[Any]) -> Array:
        """Return the values of a TensorProto, with the rules and errors of `to_numpy`."""
        return self._values(proto if type(proto) is TensorProto else _as_read(proto, TensorProto))

    def _values(self, proto: TensorProto) -> Array:
        if not proto.dtype and not proto.ListFields():
            raise DecodeError(
                "the tensor is empty, with no dtype (DT_INVALID), shape or values. Its key was probably "
                "mistyped: indexing a map such as `outputs` with a key that it lacks adds an empty entry, "
                "whereas `outputs_or_throw(key)` lists the keys. A field that was never set is empty too"
            )
        dtype, shape = _dtypes.stored(proto.dtype), _shapes.known(proto.tensor_shape)
        count, content = math.prod(shape), proto.tensor_content
        if not content:
            _check_typed_fields(proto, dtype, shape, count)
        if dtype.numpy.hasobject:
            values = self._objects(proto, dtype, count, content)
        elif content:
            _raw.check_size(dtype, shape, count, len(content))
            return _raw.from_bytes(content, dtype, shape)
        else:
            values = _typed_fields.read(proto, dtype)
        return (values if len(values) == count else self._resized(values, dtype, shape, count)).reshape(shape)

    def variant(
        self, data: Message | Builder[Any]
    ) -> TensorList | OptionalValue | Ragged | VariantTensorDataProto:
        """Return the Python form of a VariantTensorDataProto, or a copy of it if its type has none."""
        if self._depth_left <= 0:
            remedy = Remedy("max_depth", ..., "to raise it")
            raise LimitError("variants are nested more deeply than the limit", remedies=[remedy])
        self._depth_left -= 1
        try:
            return _variants.decode(_as_read(data, VariantTensorDataProto), self.tensor)
        finally:
            self._depth_left += 1

    def _objects(self, proto: Any, dtype: DType, count: int, content: bytes) -> Array:
        cls = _MESSAGE_CLASSES.get(dtype.name)
        items: list[Any]
        if content:
            lengths, start = _raw.decode_lengths(content, count)
            pieces: list[Any] = _raw.cut_pieces(content, start, lengths)
            items = [_wire.parse(cls, piece) for piece in pieces] if cls else pieces
        else:
            items = getattr(proto, dtype.field)[:]
        if cls:
            items = [self.variant(item) if dtype is _dtypes.VARIANT else convert(item, cls) for item in items]
        return _raw.objects(items).view(dtype.numpy)

    def _resized(self, values: Array, dtype: DType, shape: Shape, count: int) -> Array:
        """Fill a shape with a short list of values, whose last one repeats."""
        cls = _MESSAGE_CLASSES.get(dtype.name)
        size = count * (_EMPTY_MESSAGE_SIZE if cls else dtype.numpy.itemsize)
        self._size_left -= size
        if self._size_left < 0:
            claim = f"{dtype.name}{list(shape)} has {len(values):,} stored values"
            reason = f"{claim}, and filling it to {size:,} bytes is over the limit"
            raise LimitError(reason, remedies=[Remedy("max_size", ..., "to raise it")])
        filled = _raw.allocate(count, dtype, zeros=True)
        filled[: len(values)] = values
        if cls:  # Unlike any other dtype, these are not repeated.
            filled[len(values) :] = _raw.objects([cls() for _ in range(count - len(values))])
        elif len(values):
            filled[len(values) :] = values[-1:]
        elif dtype is _dtypes.STRING:
            filled.fill(b"")
        return filled


def _check_typed_fields(proto: Any, dtype: DType, shape: Shape, count: int) -> None:
    """Refuse the values that TensorFlow's parser would pass over: those in another field, and any surplus."""
    stored = 0
    for field, values in proto.ListFields():
        if field.name == dtype.field:
            stored = len(values)
        elif field.name in _TYPED_FIELDS:
            raise DecodeError(
                f"the tensor has values in {field.name}, but its dtype is {dtype.name}, whose field is "
                f"{dtype.field}; move the values there, or correct the dtype"
            )
    if dtype.numpy.kind == "c":
        if stored % 2:
            raise DecodeError(f"{dtype.field} holds pairs of real and imaginary parts, but its length is odd")
        stored //= 2
    if stored > count:
        raise DecodeError(
            f"the tensor has {stored:,} values in {dtype.field}, but its shape {list(shape)} holds {count:,}; "
            "set tensor_shape to the shape of the values"
        )


def _as_read(value: object, cls: Any) -> Any:
    """Return a message that reads as one of `cls`. TensorFlow's own needs no copy, unlike TensorBoard's."""
    message = unwrap(value)
    # A copy of the schema under another package may lack newer fields.
    return message if message.DESCRIPTOR.full_name == cls.DESCRIPTOR.full_name else convert(message, cls)


def from_numpy(
    array: Any, dtype: Any = None, *, shape: Iterable[int] | None = None, typed_fields: bool = False
) -> TensorProto:
    """Return a TensorProto that holds an array, a scalar, nested lists, strings or variants.

    Args:
        array: Anything that NumPy takes. `str` is stored as UTF-8.
        dtype: A name such as "float32" or "qint8", a DataType, or NumPy's or TensorFlow's dtype.
            By default NumPy's choice, which for Python numbers has 64 bits.
        shape: The shape to give the values, in which one size may be -1, as for NumPy's `reshape`.
            A single value fills any shape.
        typed_fields: Store numbers in `float_val`, `int_val` and so on, not in `tensor_content`.
            Strings and variants are always stored in their typed fields.

    Raises:
        TypeError: The values, or `dtype`, are of a kind that no tensor holds.
        ValueError: A value would wrap, truncate or overflow in `dtype`, or the values do not fit `shape`.
            Floats may round.
        LimitError: The tensor is too large for a message.

    Example:
        >>> from_numpy([1, 2], "int8").tensor_content
        b'\\x01\\x02'
        >>> to_numpy(from_numpy(b"JPEG", shape=[1]))
        array([b'JPEG'], dtype=object)
    """
    array, wanted = _coercion.uncast(array), None if dtype is None else _dtypes.given(dtype)
    _check_least_room(array.size, (wanted or _dtypes.of_numpy(array.dtype)).numpy)  # Before any cast.
    array, found = _coercion.as_array(array, wanted)
    if shape is not None:
        array = _shaped(array, shape)
    proto = TensorProto.FromString(_header(found.number, array.shape))
    if found.numpy.hasobject:
        items = array.reshape(-1).tolist()
        if found is _dtypes.STRING:
            _check_room(sum(map(len, items)) + 2 * len(items))
        else:
            items = [_as_message(item, found) for item in items]
            _check_room(sum(item.ByteSize() for item in items))
        getattr(proto, found.field).extend(items)
    elif typed_fields:
        if array.size * 10 > _ROOM:
            _check_room(_typed_fields.wire_size(array, found))
        _typed_fields.write(proto, array, found)
    else:
        proto.tensor_content = _raw.to_bytes(array)
    return proto


def _shaped(array: Array, shape: Iterable[int]) -> Array:
    try:
        sizes = [operator.index(size) for size in shape]
    except TypeError:
        raise TypeError(f"shape is a list of integers, not {shape!r}") from None
    if min(sizes, default=0) < -1:
        raise ValueError(f"the shape {sizes} has a negative size")
    if array.size == 1 and -1 not in sizes:
        _check_least_room(math.prod(sizes), array.dtype)
        return np.broadcast_to(array.reshape(()), sizes)
    try:
        return array.reshape(sizes)
    except ValueError:
        raise ValueError(f"{array.size:,} values do not fit the shape {sizes}") from None


def _as_message(item: Any, dtype: DType) -> Any:
    if dtype is _dtypes.RESOURCE:
        return convert(item, ResourceHandleProto)
    return _variants.encode(item, functools.partial(from_numpy, typed_fields=True))  # As TensorFlow does.


@functools.lru_cache(256)
def _header(dtype: int, shape: Shape) -> bytes:
    return TensorProto(dtype=dtype, tensor_shape=_shapes.to_proto(shape)).SerializeToString()


def _check_least_room(count: int, dtype: np.dtype[Any]) -> None:
    """A string or variant takes two bytes or more."""
    _check_room(count * (2 if dtype.hasobject else dtype.itemsize))


def _check_room(size: int) -> None:
    if size > _ROOM:
        raise LimitError(
            f"a tensor of {size:,} bytes is past protobuf's limit of 2 GiB for one message; "
            "tfproto.formats.checkpoints stores tensors of any size"
        )
