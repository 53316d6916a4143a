"""What the formats that hold tensors by name have in common: their summary, and what a writer can carry."""

from __future__ import annotations

from collections.abc import Callable

from tfproto.errors import UnsupportedError
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding._found import Found
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._format import Format, Job, Summary
from tfproto.formats._protocol._tensor_sets import TensorSet, is_partial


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
    """Return a row for each tensor, and for each item that cannot be read as one."""
    rows: list[Summary] = []
    for name in tensors:
        info = tensors.info(name)
        rows.append({"name": info.name, "dtype": info.dtype, "shape": info.shape, "bytes": info.nbytes})
    for name in tensors.unreadable():
        rows.append({"name": name, "dtype": "?", "shape": None, "bytes": None})
    return rows


def writable_tensors(
    tensors: TensorSet,
    job: Job,
    target: str,
    cannot_hold: Callable[[str, TensorInfo], str | None],
    *,
    has_metadata: bool = False,
    has_quantized: bool = False,
    has_slices: bool = False,
) -> dict[str, TensorInfo]:
    """Return the tensors that a writer can hold, and tell the job of all else.

    Args:
        tensors: The source.
        job: It is told of each loss, and of each change of form.
        target: The name of the format that is written.
        cannot_hold: Given a name and a description, returns what of the tensor the format has no place for.
        has_metadata: Whether the format keeps `tensors.metadata`.
        has_quantized: Whether it tells quantized integers from plain ones.
        has_slices: Whether it keeps the slices of a partitioned tensor.
    """
    writable: dict[str, TensorInfo] = {}
    left_out = dict(tensors.unreadable())
    for name in tensors:
        info = tensors.info(name)
        if obstacle := cannot_hold(name, info):
            left_out[name] = f"{target} cannot hold {obstacle}"
            continue
        writable[name] = info
        if info.slices and not has_slices:
            if is_partial(info):
                change = "as the one slice that the checkpoint has of it"
            else:
                change = f"whole, and is no longer partitioned into {len(info.slices):,} slices"
            job.notes.append(f"{name!r} was written {change}")
        if info.dtype.startswith("q") and not has_quantized:
            job.notes.append(
                f"{name!r} was written as plain {info.dtype[1:]}, since {target} has no {info.dtype}"
            )

    if not writable:
        first = next(iter(left_out), None)
        why = "" if first is None else f" to write: {first!r} is left out, since {left_out[first]}"
        raise UnsupportedError(f"it has no tensors{why}")
    for name, why in left_out.items():
        remedies = tensors.remedies(name) if job.strict else []
        job.lose(repr(name), f"left out, since {why}", *remedies)
    # PyTorch's tools put {"format": "pt"} in every safetensors file. It says only which library wrote that file.
    metadata = [key for key in tensors.metadata if key != "format"]
    if metadata and not has_metadata:
        job.lose(f"the metadata ({', '.join(metadata)})", f"left out, since {target} has no place for it")
    return writable


def is_unicode(name: str) -> bool:
    """Tell whether a name can be written as UTF-8. A V2 checkpoint's keys may be any bytes."""
    return name.encode(errors="ignore").decode() == name
