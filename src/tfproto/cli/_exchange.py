"""Named tensors to and from safetensors and npz files."""

from __future__ import annotations

import functools
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import numpy as np
import safetensors
import safetensors.numpy

from tfproto._io import _files
from tfproto.cli._kinds import Kind, Source
from tfproto.errors import DecodeError, UnsupportedError
from tfproto.formats import checkpoints
from tfproto.formats._shared import _dtypes, _raw
from tfproto.formats._shared._arrays import as_array
from tfproto.formats._shared._dtypes import Array
from tfproto.formats._shared._layout import V1_DTYPES

_NARROW = {"BF16": "bfloat16", "F8_E5M2": "float8_e5m2", "F8_E4M3": "float8_e4m3fn"}
_NARROW |= {"F8_E5M2FNUZ": "float8_e5m2fnuz", "F8_E4M3FNUZ": "float8_e4m3fnuz"}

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
        yield from (_read_npz if source.kind is Kind.NPZ else _read_safetensors)(source.path, lost)
    except (safetensors.SafetensorError, zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise DecodeError(f"not a valid {source.kind.value} file: {error}", path=source.path) from None


def _read_npz(path: str, lost: Lost) -> Iterator[tuple[str, Array]]:
    with _files.open_read(path) as file, zipfile.ZipFile(file) as archive:
        for member in archive.namelist():
            name = member.removesuffix(".npy")
            try:
                with archive.open(member) as stream:
                    array = as_array(np.lib.format.read_array(stream, allow_pickle=False))[0]
            except (TypeError, ValueError) as error:
                if isinstance(error, ValueError) and "pickle" not in str(error) and name != member:
                    raise
                lost(name, f"left out, since it cannot be read as a tensor ({error})")
            else:
                yield name, array


def _read_safetensors(path: str, lost: Lost) -> Iterator[tuple[str, Array]]:
    if _files.is_url(path):
        raise UnsupportedError("safetensors reads only local files", path=path)
    with safetensors.safe_open(path, "numpy") as opened, closing(_files.RandomFile(path)) as file:
        start = 8 + int.from_bytes(file.read(0, 8), "little")
        header = json.loads(file.read(8, start - 8))
        for name in opened.keys():  # noqa: SIM118 - it is not a Mapping.
            entry = header[name]
            if narrow := _NARROW.get(
                entry["dtype"]
            ):  # The library has checked these, but NumPy cannot name them.
                first, last = entry["data_offsets"]
                yield (
                    name,
                    _raw.from_bytes(
                        file.read(start + first, last - first), _dtypes.BY_NAME[narrow], entry["shape"]
                    ),
                )
                continue
            try:
                array = opened.get_tensor(name)
            except (TypeError, AttributeError):
                lost(name, f"left out, since TensorFlow has no {entry['dtype']}")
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
        return not dtype.is_narrow
    try:
        safetensors.numpy.save({"probe": np.zeros(1, dtype.numpy)})
    except Exception:  # The class of this error differs between its releases.
        return False
    return True
