"""Named tensors, whichever kind of file holds them."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from tfproto.errors import Remedy, UnsupportedError
from tfproto.formats._arrays import _dtypes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo, Tensors
from tfproto.formats._finding._found import Found
from tfproto.formats._protocol._format import Format, Job, Summary

if TYPE_CHECKING:
    from tfproto.formats._protocol._checking import Checking

RUN_SIZE = 1 << 22


class TensorSet(Tensors, AbstractContextManager["TensorSet"]):
    """A file's tensors by name. Each is read when it is asked for. Close it, or use it in a `with`.

    Of an optimizer's slot that TensorFlow stored only one slice of, the value is that slice.

    Attributes:
        metadata: The text that a safetensors file has beside its tensors.
        left_out: For each item that the file holds and this mapping does not, the reason.
    """

    def __init__(self) -> None:
        self.metadata: dict[str, str] = {}
        self.left_out: dict[str, str] = {}

    def rows(self, name: str, count: int | None) -> Array:
        """Return the first rows of a tensor, or with None all of it."""
        return self[name][slice(count) if self.info(name).shape else ...]

    def stored_name(self, name: str) -> str:
        """Return the key of a tensor that may also go by another name, such as its path in an object graph."""
        return name

    def remedies(self, name: str) -> list[Remedy]:
        """Return the arguments with which a conversion would have no need of a tensor that it cannot carry."""
        return []

    def close(self) -> None:
        """Release the files."""

    def __exit__(self, *exception: object) -> None:
        self.close()


class Listed(TensorSet):
    """Tensors that are all described when their file is opened."""

    def __init__(self) -> None:
        super().__init__()
        self._index: dict[str, TensorInfo] = {}

    def info(self, name: str) -> TensorInfo:
        return self._index[name]


class InMemory(Listed):
    def __init__(self, arrays: dict[str, Array]) -> None:
        super().__init__()
        self._arrays = arrays
        for name, array in arrays.items():
            dtype = _dtypes.of_numpy(array.dtype)
            self._index[name] = TensorInfo(name, dtype.name, array.shape, dtype.nbytes(array.shape), ())

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]


class TensorFormat(Format):
    """A format that is nothing but named tensors."""

    reads = ("tensors",)
    usual_target = "v2"

    def describe(self, found: Found, job: Job) -> Summary:
        with self.tensors(found, job) as tensors:
            return {"tensors": listing(tensors), "metadata": tensors.metadata}

    def verify(self, found: Found, checking: Checking) -> None:
        with self.tensors(found, Job()) as tensors:
            checking.read_tensors(tensors, found.path)


def listing(tensors: TensorSet) -> list[Summary]:
    infos = map(tensors.info, tensors)
    rows = [{"name": i.name, "dtype": i.dtype, "shape": i.shape, "bytes": i.nbytes} for i in infos]
    return rows + [{"name": name, "dtype": "?", "shape": None, "bytes": None} for name in tensors.left_out]


def carried(
    tensors: TensorSet,
    job: Job,
    target: str,
    cannot_hold: Callable[[TensorInfo], str | None],
    *,
    has_metadata: bool = False,
    has_quantized: bool = False,
    has_slices: bool = False,
) -> list[str]:
    """Return the names of the tensors that a writer can hold, and tell the job of all else.

    `cannot_hold` gives what of a tensor the target has no place for, if anything.
    """
    left_out, names = dict(tensors.left_out), []
    for name in tensors:
        info = tensors.info(name)
        if is_partial(info):
            left_out[name] = "the checkpoint has only one slice of it"
        elif what := cannot_hold(info._replace(name=name)):
            left_out[name] = f"{target} cannot hold {what}"
        else:
            names.append(name)
            if info.slices and not has_slices:
                job.changed.append(
                    f"{name!r} was written whole, and is no longer partitioned into {len(info.slices):,} slices"
                )
            if info.dtype.startswith("q") and not has_quantized:
                job.changed.append(
                    f"{name!r} was written as plain {info.dtype[1:]}, since {target} has no {info.dtype}"
                )
    if not names:
        first = next(iter(left_out), None)
        why = "" if first is None else f" to write: {first!r} is left out, since {left_out[first]}"
        raise UnsupportedError(f"it has no tensors{why}")
    for name, why in left_out.items():
        job.lose(repr(name), f"left out, since {why}", *(tensors.remedies(name) if job.strict else ()))
    if tensors.metadata and not has_metadata:
        job.lose(
            f"the metadata ({', '.join(tensors.metadata)})", f"left out, since {target} has no place for it"
        )
    return names


def is_unicode(name: str) -> bool:
    """A V2 checkpoint's keys may be any bytes."""
    return name.encode(errors="ignore").decode() == name


def is_partial(info: TensorInfo) -> bool:
    """Tell whether this is an optimizer's slot for one part of a partitioned variable.

    TensorFlow may give each such slot a name of its own, the shape of the whole variable, and only its own slice.
    """
    if len(info.slices) != 1 or not re.search(r"/part_\d+/", info.name):
        return False
    return any(len(range(size)[part]) < size for part, size in zip(info.slices[0], info.shape, strict=True))
