"""safetensors: a u64 size, a JSON header of that size, and then the tensors' bytes with no gaps.

Its own library writes only from tensors that are all in memory, and reads only local files.
The format has no strings, so a checkpoint's object graph is kept in the header's metadata, as base64.
"""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfproto._io import _files, _names
from tfproto._io._location import Location
from tfproto.errors import DecodeError, UnsupportedError
from tfproto.formats._arrays import _dtypes, _raw, _shapes
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding._found import Found
from tfproto.formats._finding._listing import File
from tfproto.formats._interchange import _bookkeeping
from tfproto.formats._protocol._format import Job, Writer
from tfproto.formats._protocol._tensor_formats import TensorFormat, is_unicode, writable_tensors
from tfproto.formats._protocol._tensor_sets import RUN_SIZE, TensorSet, scan_each, value_shape

_METADATA = "__metadata__"
_CODES = {
    "bool": "BOOL",
    "int8": "I8",
    "int16": "I16",
    "int32": "I32",
    "int64": "I64",
    "uint8": "U8",
    "uint16": "U16",
    "uint32": "U32",
    "uint64": "U64",
    "bfloat16": "BF16",
    "float16": "F16",
    "float32": "F32",
    "float64": "F64",
    "complex64": "C64",
    "float8_e5m2": "F8_E5M2",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
}
_DTYPES = {code: _dtypes.BY_NAME[name] for name, code in _CODES.items() if name in _dtypes.BY_NAME}
_OTHER_SMALL_FLOAT = re.compile(r"F[468](_E\dM\d\w*)?")
_PREFIX_SIZE = 8
_LARGEST_HEADER = 100_000_000  # The format's own limit.
_START = re.compile(rb'....\x00{4}\{\s*["}]', re.DOTALL)


class SafetensorsFile(TensorSet):
    """The tensors of a safetensors file, with the strings that `write` kept in its metadata."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._file = _files.RandomFile(Location(path))
        self._infos: dict[str, TensorInfo] = {}
        self._offsets: dict[str, int] = {}
        self._strings: dict[str, bytes] = {}
        try:
            self._read_header()
        except DecodeError as error:
            self.close()
            raise error.at(path) from None
        self._index = dict.fromkeys(sorted(self._infos))

    def _read_header(self) -> None:
        size = int.from_bytes(self._file.read(0, _PREFIX_SIZE), "little")
        self._file.require(_PREFIX_SIZE, size)
        if size > _LARGEST_HEADER:
            raise _invalid(f"its header claims {size:,} bytes")
        try:
            header = json.loads(self._file.read(_PREFIX_SIZE, size).decode())
            metadata = dict(header.pop(_METADATA, None) or {})
            end = self._add_tensors(header, start=_PREFIX_SIZE + size)
            self._add_metadata(metadata)
        except ValueError as error:
            raise _invalid(str(error)) from None
        except (TypeError, KeyError, AttributeError, RecursionError):
            raise _invalid("its header is not a table of tensors") from None
        self._file.require(0, end)
        if end != self._file.size:
            raise _invalid(f"{self._file.size - end:,} bytes follow its tensors")

    def _add_tensors(self, header: dict[str, Any], start: int) -> int:
        """List the header's tensors, whose offsets count from `start`, and return where the last one ends."""
        entries = []
        for name, entry in header.items():
            first, last = entry["data_offsets"]
            entries.append((first, last, name, entry["dtype"], tuple(entry["shape"])))
        end = 0
        for first, last, name, code, shape in sorted(entries):
            if not all(type(number) is int and number >= 0 for number in (first, last, *shape)):
                raise ValueError(f"tensor {name!r} has an offset or size that is no whole number")
            if first != end or last < first:
                raise ValueError(f"tensor {name!r} does not start where the one before it ends")
            end = last
            if code in _DTYPES:
                dtype = _DTYPES[code]
                _raw.check_size(dtype, _shapes.checked(shape), math.prod(shape), last - first)
                self._infos[name] = TensorInfo(name, dtype.name, shape, last - first, ())
                self._offsets[name] = start + first
            elif _OTHER_SMALL_FLOAT.fullmatch(code):
                self.left_out[name] = f"TensorFlow has no {code}"
            else:
                raise ValueError(f"tensor {name!r} has the unknown dtype {code!r}")
        return start + end

    def _add_metadata(self, metadata: dict[str, Any]) -> None:
        for key, text in metadata.items():
            if not isinstance(text, str):
                raise ValueError("its metadata is not all text")
            if key in self._infos or not _bookkeeping.is_bookkeeping_name(key):
                self.metadata[key] = text
                continue
            try:
                self._strings[key] = base64.b64decode(text, validate=True)
            except ValueError:
                raise ValueError(f"{key!r} in its metadata is not base64") from None
            self._infos[key] = TensorInfo(key, _dtypes.STRING.name, (), None, ())

    def info(self, name: str) -> TensorInfo:
        return self._infos[name]

    def __getitem__(self, name: str) -> Array:
        if name in self._strings:
            return _raw.objects([self._strings[name]], ())
        shape = self._infos[name].shape
        return self._read_elements(name, 0, math.prod(shape)).reshape(shape)

    def scan(self, name: str) -> Iterator[Array]:
        if name in self._strings:
            yield from super().scan(name)
            return
        count, step = math.prod(self._infos[name].shape), RUN_SIZE // 8
        for first in range(0, count, step):
            yield self._read_elements(name, first, min(step, count - first))

    def _read_elements(self, name: str, first: int, count: int) -> Array:
        dtype = _dtypes.BY_NAME[self._infos[name].dtype]
        values = _raw.allocate(count, dtype)
        self._file.read_into(values.view(np.uint8), self._offsets[name] + first * values.itemsize)
        return _raw.settle(values, dtype)

    def close(self) -> None:
        self._file.close()


def _invalid(detail: str) -> DecodeError:
    return DecodeError(f"not a valid safetensors file: {detail}")


def _cannot_hold(name: str, info: TensorInfo) -> str | None:
    if info.dtype.removeprefix("q") not in _CODES and not _bookkeeping.is_bookkeeping(name, info):
        return info.dtype
    if name == _METADATA or not is_unicode(name):
        return "its name"
    return None


def write(source: TensorSet, target: Location, job: Job) -> int:
    """Write a safetensors file, and return how many tensors it holds."""
    infos = writable_tensors(source, job, "safetensors", _cannot_hold, has_metadata=True)
    metadata = dict(source.metadata)
    dtypes: dict[str, DType] = {}
    for name, info in infos.items():
        if _bookkeeping.is_bookkeeping(name, info):
            metadata[name] = base64.b64encode(source[name].item()).decode()
        else:
            dtypes[name] = _dtypes.BY_NAME[info.dtype.removeprefix("q")]

    # With the widest first, every tensor is aligned for its dtype.
    names = sorted(dtypes, key=lambda name: -dtypes[name].numpy.itemsize)
    header: dict[str, Any] = {_METADATA: metadata} if metadata else {}
    end = 0
    for name in names:
        shape = value_shape(infos[name])
        start, end = end, end + math.prod(shape) * dtypes[name].numpy.itemsize
        header[name] = {"dtype": _CODES[dtypes[name].name], "shape": shape, "data_offsets": [start, end]}
    encoded = json.dumps(header, separators=(",", ":")).encode()
    encoded += b" " * (-len(encoded) % 8)
    if len(encoded) > _LARGEST_HEADER:
        reason = f"the header would have {len(encoded):,} bytes, and safetensors allows {_LARGEST_HEADER:,}"
        raise UnsupportedError(reason)

    with _files.writing(target) as file:
        file.write(len(encoded).to_bytes(_PREFIX_SIZE, "little") + encoded)
        for _, runs in scan_each(source, {name: infos[name] for name in names}):
            for run in runs:
                file.write(_raw.stored_bytes(run).data)
                job.meter.add(run.nbytes)
    return len(infos)


class SafetensorsFormat(TensorFormat):
    kind = "safetensors"
    writers = (Writer(kind, "tensors", write, "tensor"),)

    def locate(self, file: File) -> Found | None:
        return self._claim(file) if _START.match(file.head) else None

    def locate_damaged(self, file: File) -> Found | None:
        return self._claim(file) if _names.format_of(file.place) == self.kind else None

    def _claim(self, file: File) -> Found:
        return file.claim(self.kind, faults=file.listing.gaps(file.name))

    def tensors(self, found: Found, job: Job) -> TensorSet:
        tensors = SafetensorsFile(found.path)
        _bookkeeping.refuse_choosing_weights(tensors, job, found.path)
        return tensors
