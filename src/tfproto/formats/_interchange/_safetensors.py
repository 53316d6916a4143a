"""safetensors: a u64 size, a JSON header of that size, and then the tensors' bytes with no gaps.

Its own library writes only from tensors that are all in memory, and reads only local files.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfproto._io import _files, _names
from tfproto._io._location import Location
from tfproto.errors import DecodeError, LimitError
from tfproto.formats._arrays import _dtypes, _raw, _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding._found import Found
from tfproto.formats._finding._listing import File
from tfproto.formats._protocol import _tensor_sets
from tfproto.formats._protocol._format import Job, Writer
from tfproto.formats._protocol._tensor_sets import RUN_SIZE, Listed, TensorFormat, TensorSet

METADATA = "__metadata__"
CODES = {"bool": "BOOL", "bfloat16": "BF16", "complex64": "C64"}
CODES |= {f"float{bits}": f"F{bits}" for bits in (16, 32, 64)}
CODES |= {
    f"{sign}int{bits}": f"{sign.upper() or 'I'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
CODES |= {"float8_e5m2": "F8_E5M2", "float8_e4m3fn": "F8_E4M3"}
CODES |= {"float8_e5m2fnuz": "F8_E5M2FNUZ", "float8_e4m3fnuz": "F8_E4M3FNUZ"}

_DTYPES = {code: _dtypes.BY_NAME[name] for name, code in CODES.items() if name in _dtypes.BY_NAME}
_LARGEST_HEADER = 100_000_000  # The format's own limit.
_START = re.compile(rb'....\x00{4}\{\s*["}]', re.DOTALL)


class _File(Listed):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._file = _files.RandomFile(Location(path))
        self._offsets: dict[str, int] = {}
        try:
            self._read_header()
        except DecodeError as error:
            self.close()
            raise error.at(path) from None

    def _read_header(self) -> None:
        size = int.from_bytes(self._file.read(0, 8), "little")
        self._file.require(8, size)
        if size > _LARGEST_HEADER:
            raise DecodeError(f"not a valid safetensors file: its header claims {size:,} bytes")
        try:
            header = json.loads(self._file.read(8, size).decode())
            self.metadata = dict(header.pop(METADATA, None) or {})
            if not all(isinstance(text, str) for text in self.metadata.values()):
                raise ValueError("its metadata is not all text")
            entries = [
                (*entry["data_offsets"], name, entry["dtype"], entry["shape"])
                for name, entry in header.items()
            ]
            end = 8 + size
            for first, last, name, code, shape in sorted(entries):
                if not all(type(number) is int and number >= 0 for number in (first, last, *shape)):
                    raise ValueError(f"tensor {name!r} has an offset or size that is no whole number")
                if 8 + size + first != end or last < first:
                    raise ValueError(f"tensor {name!r} does not start where the one before it ends")
                self._add(name, code, tuple(shape), end, last - first)
                end += last - first
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            detail = error if isinstance(error, ValueError) else "its header is not a table of tensors"
            raise DecodeError(f"not a valid safetensors file: {detail}") from None
        self._file.require(0, end)
        if end != self._file.size:
            raise DecodeError(
                f"not a valid safetensors file: {self._file.size - end:,} bytes follow its tensors"
            )
        self._index = dict(sorted(self._index.items()))

    def _add(self, name: str, code: str, shape: tuple[int, ...], offset: int, size: int) -> None:
        if code not in _DTYPES:
            if not re.fullmatch(r"F[468](_E\dM\d\w*)?", code):
                raise ValueError(f"tensor {name!r} has the unknown dtype {code!r}")
            self.left_out[name] = f"TensorFlow has no {code}"
            return
        dtype = _DTYPES[code]
        _raw.check_size(dtype, _shapes.known(_shapes.to_proto(shape)), math.prod(shape), size)
        self._index[name] = TensorInfo(name, dtype.name, shape, size, ())
        self._offsets[name] = offset

    def _values(self, name: str, first: int, count: int) -> Array:
        dtype = _dtypes.BY_NAME[self._index[name].dtype]
        values = _raw.allocate(count, dtype)
        self._file.read_into(values.view(np.uint8), self._offsets[name] + first * values.itemsize)
        return _raw.settle(values, dtype)

    def __getitem__(self, name: str) -> Array:
        shape = self._index[name].shape
        return self._values(name, 0, math.prod(shape)).reshape(shape)

    def scan(self, name: str) -> Iterator[Array]:
        count, step = math.prod(self._index[name].shape), RUN_SIZE // 8
        for first in range(0, count, step):
            yield self._values(name, first, min(step, count - first))

    def close(self) -> None:
        self._file.close()


def _cannot_hold(info: TensorInfo) -> str | None:
    if info.dtype.removeprefix("q") not in CODES:
        return info.dtype
    return None if info.name != METADATA and _tensor_sets.is_unicode(info.name) else "its name"


def _write(source: TensorSet, target: Location, job: Job) -> int:
    names = _tensor_sets.carried(source, job, "safetensors", _cannot_hold, has_metadata=True)
    dtypes = {name: _dtypes.BY_NAME[source.info(name).dtype.removeprefix("q")] for name in names}
    # With the widest first, every tensor is aligned for its dtype.
    order = sorted(names, key=lambda name: -dtypes[name].numpy.itemsize)
    header: dict[str, Any] = {METADATA: source.metadata} if source.metadata else {}
    end = 0
    for name in order:
        shape = source.info(name).shape
        start, end = end, end + math.prod(shape) * dtypes[name].numpy.itemsize
        header[name] = {"dtype": CODES[dtypes[name].name], "shape": shape, "data_offsets": [start, end]}
    encoded = json.dumps(header, separators=(",", ":")).encode()
    encoded += b" " * (-len(encoded) % 8)
    if len(encoded) > _LARGEST_HEADER:
        raise LimitError(
            f"the header would have {len(encoded):,} bytes, and safetensors allows {_LARGEST_HEADER:,}"
        )
    with _files.writing(target) as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        for name in order:
            for run in source.scan(name):
                file.write(_raw.stored_bytes(run).data)
                job.meter.add(run.nbytes)
    return len(names)


class SafetensorsFormat(TensorFormat):
    kind = "safetensors"
    writers = (Writer(kind, "tensors", _write, "tensor"),)

    def locate(self, file: File) -> Found | None:
        return self._claim(file) if _START.match(file.head) else None

    def locate_damaged(self, file: File) -> Found | None:
        return self._claim(file) if _names.format_of(file.place) == self.kind else None

    def _claim(self, file: File) -> Found:
        return file.claim(self.kind, faults=file.listing.gaps(file.name))

    def tensors(self, found: Found, job: Job) -> TensorSet:
        return _File(found.path)
