"""Turn what people have into an array of one of TensorFlow's dtypes, without losing values."""

from __future__ import annotations

import importlib
import numbers
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from google.protobuf.message import Message

from tfproto._wire._foreign import canonical_name
from tfproto.formats._arrays import _dtypes, _raw
from tfproto.formats._arrays._dtypes import Array, DType

_STRINGS = (str, bytes, bytearray, memoryview)
_MESSAGES = {
    "tensorflow.VariantTensorDataProto": _dtypes.VARIANT,
    "tensorflow.ResourceHandleProto": _dtypes.RESOURCE,
}


class RoundingError(ValueError):
    pass


class Variant:
    """One element of a variant tensor."""

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        # Makes NumPy take this as a scalar, even where it has a length and items.
        return _raw.objects([self], ())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _same(list(vars(self).values()), list(vars(other).values()))


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return bool(np.array_equal(one, other))
    if isinstance(one, (list, tuple)) and isinstance(other, (list, tuple)):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other)


def as_array(value: Any, dtype: Any = None) -> tuple[Array, DType]:
    """Return a native array, copied only if it must be, with its dtype. Strings become `bytes` objects.

    Raises:
        ValueError: A value would wrap, truncate or overflow in `dtype`.
    """
    array = uncast(value)
    wanted = None if dtype is None else _dtypes.given(dtype)
    found = _dtypes.of_numpy(array.dtype)
    if found is _dtypes.STRING:
        array, found = _from_objects(array, wanted)
    elif array.dtype is not found.numpy:
        array = (array[array.dtype.names[0]] if array.dtype.names else array).astype(found.numpy, copy=False)
    if wanted is None or wanted is found:
        return array, found
    if not array.size:
        return np.empty(array.shape, wanted.numpy), wanted
    if not (found.is_numeric and wanted.is_numeric):
        raise TypeError(f"cannot make a {wanted.name} tensor from {found.name} values")
    return _cast(array, found, wanted), wanted


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say in the errors of `as_array` which of the caller's values they are about."""
    try:
        yield
    except TypeError as error:
        raise TypeError(f"{subject}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from None


def as_named_array(name: str, value: Any) -> tuple[Array, DType]:
    """Like `as_array`, with a tensor's name in its errors."""
    try:
        return as_array(value)
    except (TypeError, ValueError):
        with about(f"tensor {name!r}"):  # Entering this for each of many small tensors would double the time.
            raise


def require_same(large: Array, dtype: type) -> None:
    """Refuse numbers that a float type would change, where it skips whole ones."""
    if len(changed := large[large != large.astype(dtype)]):
        raise RoundingError(
            f"{dtype.__name__} would turn {changed[0]} into {float(dtype(changed[0]))}; store ids and times as "
            "integers (Int64 in pandas, which allows gaps) or strings, or cast to float32 to round them"
        )


def uncast(value: Any) -> Array:
    """Return an array of a caller's values, of objects wherever NumPy's own choice could change one."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, (int, float, np.number)):
        return np.asarray(value)
    leaf = value
    while isinstance(leaf, (list, tuple)) and leaf:
        leaf = leaf[0]
    if isinstance(leaf, _STRINGS):
        # Left to itself, NumPy would drop trailing NULs, pad to the longest, and take a buffer for numbers.
        return np.array(_python_values(value), object)
    array = np.asarray(value)
    if not isinstance(value, (list, tuple)):
        _refuse_nulls(value, array)
        return array

    is_float = array.dtype == float
    if isinstance(leaf, np.ndarray) or (is_float and leaf is not value and np.isnan(array).any()):
        _python_values(value)  # This refuses a mask, which NumPy has dropped or taken for NaN.
    # NumPy also writes numbers as text beside a string, and rounds integers that fit no one integer type.
    has_text = array.dtype.kind in "SU"
    may_be_rounded = is_float and (isinstance(leaf, numbers.Integral) or (abs(array) >= 2**53).any())
    if has_text or may_be_rounded:
        return np.array(_python_values(value), object)
    return array


def _refuse_nulls(value: Any, array: Array) -> None:
    """Refuse a masked array, or a column of pandas or Arrow whose nulls have made floats of its integers."""
    if isinstance(value, np.ndarray):
        _python_values(value)
    if array.dtype.kind == "f" and array.ndim:
        declared = getattr(value, "dtype", getattr(value, "type", ""))
        if str(declared).lower().startswith(("int", "uint")):
            raise ValueError("a tensor has no nulls, and these would make floats of integers; fill them")


def _python_values(value: Any) -> Any:
    """Return nested lists with each buffer as bytes and each NumPy scalar as Python's."""
    if isinstance(value, (list, tuple)):
        is_plain = set(map(type, value)) <= {str, bytes, int, float}
        return value if is_plain else list(map(_python_values, value))
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ValueError("a tensor has no mask; fill the masked values first")
    return value.item() if isinstance(value, (np.number, np.ndarray)) and not value.ndim else value


def _from_objects(array: Array, wanted: DType | None) -> tuple[Array, DType]:
    items = array.reshape(-1).tolist()
    kinds = set(map(type, items))
    if kinds <= {bytes} and array.dtype == object:
        return array, _dtypes.STRING
    if all(issubclass(kind, _STRINGS) for kind in kinds):
        encoded = [item.encode() if isinstance(item, str) else bytes(memoryview(item)) for item in items]
        return _raw.objects(encoded, array.shape), _dtypes.STRING
    if all(issubclass(kind, (numbers.Number, np.bool_)) for kind in kinds) and np.timedelta64 not in kinds:
        return as_array(_numbers(items, wanted).reshape(array.shape))
    dtypes = {_dtypes.VARIANT if issubclass(kind, Variant) else _message_dtype(kind) for kind in kinds}
    if len(dtypes) == 1 and (dtype := dtypes.pop()):
        return array, dtype
    names = ", ".join(sorted(kind.__name__ for kind in kinds))
    raise TypeError(f"a tensor holds numbers, strings or variants, in rows of equal length; not: {names}")


def _message_dtype(kind: type) -> DType | None:
    return _MESSAGES.get(canonical_name(kind)) if issubclass(kind, Message) else None


def _whole(number: Any) -> Any:
    """Return a whole number of any type as an int, and any other as it is."""
    with suppress(TypeError, ValueError, OverflowError):
        if int(number.real) == number:
            return int(number.real)
    return number


def _numbers(items: list[Any], wanted: DType | None) -> Array:
    """Return Python's numbers as an array of 64-bit integers or floats, whichever loses nothing."""
    if wanted and not wanted.is_integer:
        return _floats(items)
    if wanted:
        items = list(map(_whole, items))
    if all(isinstance(item, numbers.Integral) for item in items):
        return _integers(items)
    floats = _floats(items)
    if not wanted and floats.dtype == float:
        large = [_whole(items[position]) for position in np.flatnonzero(abs(floats) >= 2**53)]
        require_same(_raw.objects(large), np.float64)
    return floats


def _floats(items: list[Any]) -> Array:
    try:
        return np.array(items, complex if any(map(np.iscomplexobj, items)) else float)
    except OverflowError:
        raise ValueError("a number is too large for any float") from None


def _integers(items: list[Any]) -> Array:
    if all(isinstance(item, bool) for item in items):
        return np.array(items)
    least, most = int(min(items)), int(max(items))
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
            return np.array(items, dtype)
    extremes = str(least) if least == most else f"both {least} and {most}"
    raise ValueError(f"no integer dtype holds {extremes}")


def _limits(dtype: DType) -> Any:
    library: Any = importlib.import_module("ml_dtypes") if dtype.is_narrow else np
    return (library.iinfo if dtype.is_integer else library.finfo)(dtype.numpy.type)


def _cast(array: Array, found: DType, wanted: DType) -> Array:
    """Cast, allowing floats to round and nothing else to change."""
    # NumPy does little with the narrow types.
    if array.dtype.kind not in "biuc" and array.dtype.itemsize < 4:
        array = array.astype(np.int8 if found.is_integer else np.float32)
    with about(f"cannot cast {found.name} to {wanted.name}"), np.errstate(all="ignore"):
        if array.dtype.kind == "c" and wanted.numpy.kind != "c":
            if array.imag.any():
                raise ValueError("the imaginary parts would be lost")
            array = array.real
        if wanted.is_integer or wanted is _dtypes.BOOL:
            return _cast_to_integers(array, wanted)
        return _cast_to_floats(array, wanted)


def _cast_to_integers(array: Array, wanted: DType) -> Array:
    if array.dtype.kind == "f" and not (np.isfinite(array) & (np.trunc(array) == array)).all():
        raise ValueError("a value is not a whole number")
    if wanted is _dtypes.BOOL:
        lowest, highest = 0, 1
    else:
        limits = _limits(wanted)
        lowest, highest = int(limits.min), int(limits.max)
    for value in (int(array.min()), int(array.max())):
        if not lowest <= value <= highest:
            raise ValueError(f"{value} is out of range")
    if wanted.bits:
        array = array.astype(np.int8)
    return array.astype(wanted.numpy)


def _cast_to_floats(array: Array, wanted: DType) -> Array:
    result = array.astype(wanted.numpy)
    # A number that is out of range becomes infinite or NaN. float4 has neither, so it saturates.
    widened = result.astype(np.float32) if result.dtype.itemsize < 4 else result
    overflows = any((test(widened) != test(array)).any() for test in (np.isfinite, np.isnan))
    saturates = wanted.bits and (np.abs(array.astype(float)) > float(_limits(wanted).max)).any()
    if overflows or saturates:
        raise ValueError("a value is out of range")
    return result
