"""Named tensors to and from safetensors and npz files."""

from __future__ import annotations

import functools
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from tfproto import _files
from tfproto._errors import DecodeError, UnsupportedError
from tfproto.cli._kinds import Kind, Source
from tfproto.formats import _dtypes, checkpoints
from tfproto.formats._dtypes import Array
from tfproto.formats.checkpoints._slice_files import DTYPES as V1_DTYPES

Pairs = Iterable[tuple[str, Array]]
Lost = Callable[[str, str], object]
"""Told the name of a tensor that is not carried over whole, and why."""


def read(source: Source, lost: Lost) -> Iterator[tuple[str, Array]]:
    """Yield the tensors of a checkpoint, a SavedModel, or a safetensors or npz file, one at a time."""
    if source.kind in (Kind.CHECKPOINT, Kind.MODEL):
        model = source.models()[0] if source.kind is Kind.MODEL else None
        yield from (
            checkpoints.open(source.path) if model is None else model.variables or model.constants()
        ).items()
        return
    try:
        if source.kind is Kind.NPZ:
            with _files.open_read(source.path) as file, np.load(file, allow_pickle=False) as archive:
                yield from _readable(archive.files, archive.__getitem__, lost)
        elif _files.is_url(source.path):
            raise UnsupportedError("safetensors reads only local files", path=source.path)
        else:
            with safetensors.safe_open(source.path, "numpy") as opened:
                yield from _readable(opened.keys(), opened.get_tensor, lost)
    except (safetensors.SafetensorError, zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise DecodeError(f"not a valid {source.kind.value} file: {error}", path=source.path) from None


def _readable(names: Iterable[str], get: Callable[[str], Any], lost: Lost) -> Iterator[tuple[str, Array]]:
    for name in names:
        try:
            array = get(name)
            _dtypes.of_numpy(array.dtype)
        except (TypeError, AttributeError, ValueError) as error:
            if isinstance(error, ValueError) and "pickle" not in str(error):
                raise
            lost(name, f"left out, since it cannot be read as a tensor ({error})")
        else:
            yield name, array


def write(path: str, target: str, pairs: Pairs, lost: Lost) -> None:
    carried = _carried(target, pairs, lost)
    if target in ("v1", "v2"):
        checkpoints.save(path, carried, version=int(target[1]))
        return
    with _files.atomic_write(path) as file:
        if target == "npz":
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in carried:
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
        else:  # The library takes all the tensors at once.
            file.write(
                safetensors.numpy.save({name: np.require(array, requirements="C") for name, array in carried})
            )


def _carried(target: str, pairs: Pairs, lost: Lost) -> Iterator[tuple[str, Array]]:
    for name, array in pairs:
        dtype = _dtypes.of_numpy(array.dtype)
        if dtype is _dtypes.STRING and target == "npz" and array.astype("S").tolist() == array.tolist():
            yield name, array.astype("S")  # This type would drop trailing NULs, but there are none.
        elif not _holds(target, dtype.name):
            what = "these strings" if target == "npz" and dtype is _dtypes.STRING else dtype.name
            lost(name, f"left out, since {target} cannot hold {what}")
        elif (target == "npz" and "\0" in name) or (target == "safetensors" and name == "__metadata__"):
            lost(name, f"left out, since {target} cannot hold its name")
        elif array.dtype.metadata and target in ("npz", "safetensors"):
            lost(name, f"written as plain {array.dtype.name}, since {target} has no {dtype.name}")
            yield name, array.view(array.dtype.str)
        else:
            yield name, array


@functools.cache
def _holds(target: str, name: str) -> bool:
    dtype = _dtypes.BY_NAME[name]
    if target in ("v1", "v2"):
        return target == "v2" or name in V1_DTYPES
    if not dtype.is_numeric or dtype.bits:
        return False
    if target == "npz":
        return dtype.numpy.type.__module__ == "numpy"
    try:
        safetensors.numpy.save({"probe": np.zeros(1, dtype.numpy)})
    except Exception:  # The class of this error differs between its releases.
        return False
    return True
