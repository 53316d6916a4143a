"""NumPy's npz: a zip archive with an .npy member for each array. Nothing is ever unpickled."""

from __future__ import annotations

import io
import math
import re
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from tfproto import _wire
from tfproto._io import _files, _names
from tfproto._io._location import Location
from tfproto.errors import ChecksumError, DecodeError, Error, LimitError, UnsupportedError
from tfproto.formats._arrays import _dtypes, _raw, _shapes
from tfproto.formats._arrays._coercion import as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding._found import Found
from tfproto.formats._finding._listing import File
from tfproto.formats._interchange import _bookkeeping
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._format import Job, Writer
from tfproto.formats._protocol._tensor_formats import TensorFormat, is_unicode, writable_tensors
from tfproto.formats._protocol._tensor_sets import RUN_SIZE, TensorSet, scan_each, value_shape

_START = re.compile(rb"PK\x03\x04.{26}[^\x00]{0,1000}?\.npy", re.DOTALL)
# What zipfile and NumPy raise for a damaged archive or header. NotImplementedError is a RuntimeError.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, tokenize.TokenError)
_BAD_VALUES = (EOFError, ValueError, SyntaxError, RuntimeError, OverflowError)
# A leading slash, a drive's colon, a backslash, or a part that is "..".
_WAY_OUT = re.compile(r"^/|(?<=^[A-Za-z]):|\\|(?<![^/])\.\.(?=/)")
_LONGEST_HEADER = 1 << 16
_MOST_PADDING = 1 << 27
_STRING_SIZE = 100  # The memory that it takes to make a `bytes` of each string, however short.


class NpzFile(TensorSet):
    """The arrays of an npz file."""

    def __init__(self, path: str, max_size: int) -> None:
        self._infos: dict[str, TensorInfo] = {}
        super().__init__(self._infos)
        self._path, self._max_size = path, max_size
        self._members: dict[str, zipfile.ZipInfo] = {}
        with self._translated(), ExitStack() as stack:
            file = stack.enter_context(_files.open_read(Location(path)))
            self._zip = stack.enter_context(zipfile.ZipFile(file))
            for member in self._zip.infolist():
                self._add(member)
            self._opened = stack.pop_all()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise error.at(self._path) from None
        except (*_DAMAGE, *_BAD_VALUES) as error:
            kind = ChecksumError if "Bad CRC" in str(error) else DecodeError
            raise kind(f"not a valid npz file: {error or 'it is cut short'}", path=self._path) from None
        except MemoryError:
            raise LimitError("an array does not fit in memory", path=self._path) from None

    def _add(self, member: zipfile.ZipInfo) -> None:
        name = member.filename.removesuffix(".npy")
        self._members[name] = member
        if member.header_offset < 0:
            raise ValueError(f"{member.filename!r} would start before the file does")
        # zipfile would expand any other without limit.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnsupportedError(f"{member.filename!r} is not compressed with deflate, which NumPy uses")
        with self._zip.open(member) as stream:
            if name == member.filename:
                self.left_out[name] = "it is not an array"
                return
            shape, _, stored = _read_header(stream)
            needed, present = math.prod(shape) * stored.itemsize, member.file_size - stream.tell()
        if stored.hasobject:
            self.left_out[name] = "it is pickled, and loading it could run code"
            return
        if needed != present or (all(shape) and not needed):
            raise ValueError(f"{name!r} has {present:,} bytes, but {stored}{list(shape)} needs {needed:,}")
        try:
            dtype = _dtypes.of_numpy(stored)
        except TypeError as error:
            self.left_out[name] = str(error)
        else:
            shape = _shapes.checked(shape)
            self._infos[name] = TensorInfo(name, dtype.name, shape, needed if dtype.is_numeric else None, ())

    def _open(self, name: str, strings: int = 0) -> IO[bytes]:
        member = self._members[name]
        size = member.file_size + strings * _STRING_SIZE
        if size > self._max_size and member.file_size > member.compress_size:
            raise _wire.too_large(size, self._max_size, f"compressed member, {name!r},")
        return self._zip.open(member)

    def info(self, name: str) -> TensorInfo:
        return self._infos[name]

    def __getitem__(self, name: str) -> Array:
        info = self._infos[name]
        strings = math.prod(info.shape) if info.dtype == _dtypes.STRING.name else 0
        with self._translated(), self._open(name, strings) as stream:
            stored = npy.read_array(stream, allow_pickle=False)
            if stored.dtype.kind == "S" and _bookkeeping.is_bookkeeping(name, info):
                # An object graph may end in a zero byte, which NumPy would take for padding.
                return _raw.objects([stored.tobytes()], ())
            return as_array(stored)[0]

    def scan(self, name: str) -> Iterator[Array]:
        with self._translated(), self._open(name) as stream:
            shape, is_column_major, stored = _read_header(stream)
            if is_column_major or not shape:
                yield from super().scan(name)
                return
            missing = math.prod(shape) * stored.itemsize
            count = RUN_SIZE // (stored.itemsize + _STRING_SIZE * (stored.kind in "SU")) or 1
            while data := stream.read(count * stored.itemsize):
                missing -= len(data)
                yield as_array(np.frombuffer(data, stored))[0]
            if missing:  # zipfile does not hold a member to the size that the archive lists for it.
                raise ValueError(f"{name!r} is {missing:,} bytes short of its shape")

    def read_left_out(self) -> None:
        """Check the members that are no tensors against their checksums."""
        for name in self.left_out:
            with self._translated(), self._open(name) as stream:
                while stream.read(RUN_SIZE):
                    pass

    def close(self) -> None:
        self._opened.close()


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_short = npy.read_magic(stream) == (1, 0)
    claim = stream.read(2 if is_short else 4)
    # NumPy would read as much as a header claims, and only then find it too long.
    header = io.BytesIO(claim + stream.read(min(int.from_bytes(claim, "little"), _LONGEST_HEADER)))
    return (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(header)


def _member_name(name: str) -> str:
    """Percent-encode whatever would lead out of the folder into which the archive is unpacked."""
    return _WAY_OUT.sub(lambda match: "".join(f"%{ord(each):02X}" for each in match[0]), name)


def _unfit_strings(strings: Array) -> str | None:
    """NumPy pads each string with NULs to the length of the longest, and strips them when it reads."""
    lengths = list(map(len, strings.flat))
    padded = max(lengths, default=0) * len(lengths)
    if padded > _MOST_PADDING + 16 * sum(lengths):
        return f"these strings, which it would pad from {sum(lengths):,} bytes to {padded:,}"
    if any(each.endswith(b"\0") for each in strings.flat):
        return "a string that ends in a zero byte"
    return None


class _Forward(io.RawIOBase):
    """Keeps zipfile from seeking back, which neither a pipe, an upload nor a file opened for appending allows."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, data: Any) -> int:
        self._file.write(data)
        return memoryview(data).nbytes


def write(source: TensorSet, target: Location, job: Job) -> int:
    """Write an npz file without compression, and return how many tensors it holds."""

    def cannot_hold(name: str, info: TensorInfo) -> str | None:
        dtype = _dtypes.BY_NAME[info.dtype]
        # A name is escaped only if the result is free, and the call has a way to report the change.
        cannot_escape = _member_name(name) in source or job.strict is None
        if (_member_name(name) != name and cannot_escape) or "\0" in name or not is_unicode(name):
            return "its name"
        if dtype is _dtypes.STRING:
            return None if _bookkeeping.is_bookkeeping(name, info) else _unfit_strings(source[name])
        return None if dtype.is_numeric and not dtype.is_narrow else dtype.name

    infos = writable_tensors(source, job, "npz", cannot_hold)
    with _files.writing(target) as file, zipfile.ZipFile(_Forward(file), "w") as archive:
        for name, runs in scan_each(source, infos):
            dtype, written_as = _dtypes.BY_NAME[infos[name].dtype], _member_name(name)
            if written_as != name:
                why = "since its name leads out of the archive's folder"
                job.notes.append(f"{name!r} was written as {written_as!r}, {why}")
            with archive.open(f"{written_as}.npy", "w", force_zip64=True) as member:
                if dtype is _dtypes.STRING:
                    npy.write_array(member, source[name].astype("S"), allow_pickle=False)
                    continue
                descr = dtype.numpy.newbyteorder("<").str
                header = {"descr": descr, "fortran_order": False, "shape": value_shape(infos[name])}
                npy.write_array_header_1_0(member, header)
                for run in runs:
                    member.write(_raw.stored_bytes(run).data)
                    job.meter.add(run.nbytes)
    return len(infos)


class NpzFormat(TensorFormat):
    kind = "npz"
    writers = (Writer(kind, "tensors", write, "tensor"),)

    def locate(self, file: File) -> Found | None:
        fits = _START.match(file.head) or (
            file.head.startswith(b"PK") and _names.format_of(file.place) == self.kind
        )
        return file.claim(self.kind) if fits else None

    def locate_damaged(self, file: File) -> Found | None:
        return file.claim(self.kind) if _names.format_of(file.place) == self.kind else None

    def tensors(self, found: Found, job: Job) -> TensorSet:
        tensors = NpzFile(found.path, found.max_size)
        _bookkeeping.refuse_choosing_weights(tensors, job, found.path)
        return tensors

    def verify(self, found: Found, checking: Checking) -> None:
        with NpzFile(found.path, found.max_size) as archive:
            checking.read_tensors(archive, found.path)
            archive.read_left_out()
