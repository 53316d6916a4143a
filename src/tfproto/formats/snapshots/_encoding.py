"""Turn a caller's elements into the records of a data file, and work out their spec on the way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tfproto.errors import Remedy, UnsupportedError, UsageError
from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._coercion import about, as_array
from tfproto.formats._arrays._shapes import Shape
from tfproto.formats.snapshots import _structure
from tfproto.formats.snapshots._structure import Sparse, Spec
from tfproto.formats.tensors import Ragged

_MOST_HEADS = 4096
_LARGE = 1 << 30  # Such an array may be past protobuf's limit, which is checked before it is copied.
_OTHER_NESTING = "it is not nested as the earlier elements or the spec are"


def check_elements(elements: Any) -> None:
    """Refuse what iterates as something other than its rows."""
    if isinstance(elements, Mapping):
        raise TypeError(
            "elements cannot be a dict, since only its keys would be saved; pass [elements] if it is one element, "
            "or if it holds columns, (dict(zip(elements, row)) for row in zip(*elements.values()))"
        )
    if hasattr(type(elements), "columns"):
        raise TypeError(
            "elements cannot be a table, since it iterates by column; pass its rows, which are "
            'to_dict("records") in pandas, to_dicts() in polars, and to_pylist() in pyarrow'
        )
    if isinstance(elements, (str, bytes, bytearray)):
        raise TypeError("elements cannot be a string; pass [elements] to save it as one element")


class Encoder:
    """Serializes the elements of one dataset.

    Args:
        spec: The structure of `Spec` that the caller gave, or None to work it out.
    """

    def __init__(self, spec: Any) -> None:
        specs = list(_structure.leaves(spec))
        if not all(isinstance(each, Spec) for each in specs):
            raise TypeError("spec must be a structure of snapshots.Spec")
        if any(each.kind == "variant" for each in specs):
            raise UnsupportedError("optional and TensorArray components can be read, but not saved")
        self.count = 0
        self._components = [_Component(each) for each in specs]
        self._structure = spec  # The same nesting as each element, with anything for its leaves.

    def records(self, elements: Iterable[Any]) -> Iterator[bytes]:
        """Yield a serialized TensorProto for each component of each element."""
        for element in elements:
            try:
                if self._structure is None and not self.count:
                    self._start(element)
                values: list[Any] = []
                _flatten(element, self._structure, values)
                records = list(map(_Component.encode, self._components, values))
            except (TypeError, ValueError):
                with about(f"element {self.count}"):
                    raise
            yield from records
            self.count += 1

    def _start(self, element: Any) -> None:
        self._components = [_Component(None) for _ in _structure.leaves(element)]
        (self._structure,) = _structure.nested(element, ([each] for each in self._components), 1)

    def spec(self) -> Any:
        """Return the structure of `Spec` that fits every element so far."""
        if not self._components:
            remedy = Remedy("spec", ..., "if there are no elements")
            raise UsageError("a dataset needs one component or more", remedies=[remedy])
        (spec,) = _structure.nested(self._structure, ([each.spec] for each in self._components), 1)
        return spec


def _flatten(element: Any, structure: Any, values: list[Any]) -> None:
    """Add an element's components to `values`, in the order of `_structure.leaves`, checking how they nest."""
    if isinstance(structure, (Spec, _Component)):
        if element is None or isinstance(element, (tuple, dict)):
            raise ValueError(_OTHER_NESTING)
        values.append(element)
    elif isinstance(structure, tuple):
        if not isinstance(element, tuple) or len(element) != len(structure):
            raise ValueError(_OTHER_NESTING)
        for item, part in zip(element, structure, strict=True):
            _flatten(item, part, values)
    elif structure is None:
        if element is not None:
            raise ValueError(_OTHER_NESTING)
    else:
        if not isinstance(element, (dict, Mapping)) or element.keys() != structure.keys():
            raise ValueError(_OTHER_NESTING)
        for key in sorted(structure):
            _flatten(element[key], structure[key], values)


class _Component:
    """Serializes one component of many elements.

    The record of an array of numbers, or of one string, ends with its values. The head that comes before them
    depends only on their dtype and shape, or on the string's length. So a value like an earlier one needs no
    check against the spec, and no message of its own.
    """

    def __init__(self, spec: Spec | None) -> None:
        self.spec = spec
        self._given_dtype = spec and spec.dtype
        self._array_heads: dict[tuple[Any, Shape], bytes] = {}
        self._dtypes_stored_as_is: set[Any] = set()  # A value of one of these needs no cast.
        self._string_heads: dict[int, bytes] = {}

    def encode(self, value: Any) -> bytes:
        if type(value) is str:
            value = value.encode()
        if type(value) is bytes:
            return self._with_head(self._string_heads, len(value), value, value)
        if type(value) is np.ndarray or isinstance(value, np.generic):
            if value.dtype in self._dtypes_stored_as_is and value.nbytes <= _LARGE:
                content = _raw.to_bytes(np.asarray(value))
                return self._with_head(self._array_heads, (value.dtype, value.shape), value, content)
        elif isinstance(value, (Ragged, Sparse)):
            return self._checked_record(value)
        array, dtype = as_array(value, self._given_dtype)
        if not dtype.is_numeric or array.nbytes > _LARGE:
            return self._checked_record(array)
        if array.dtype.kind in "iuf" and array.dtype is getattr(value, "dtype", None):
            self._dtypes_stored_as_is.add(array.dtype)
        return self._with_head(self._array_heads, (dtype.name, array.shape), array, _raw.to_bytes(array))

    def _with_head(self, heads: dict[Any, bytes], key: object, value: Any, content: bytes) -> bytes:
        if head := heads.get(key):
            return head + content
        record = self._checked_record(as_array(value, self._given_dtype)[0])
        if len(heads) < _MOST_HEADS and record.endswith(content):
            heads[key] = record[: len(record) - len(content)]
        return record

    def _checked_record(self, value: Any) -> bytes:
        found = _structure.spec_of(value)
        if self.spec is None:
            self.spec = found
        elif found != self.spec:
            wider = _structure.widened(self.spec, found)
            if self._given_dtype is None:
                self.spec = wider
            elif found.kind == "dense" and wider != self.spec:
                raise ValueError(f"a component is {found}, but the spec has {self.spec}")
        return _structure.to_tensor(value).SerializeToString()
