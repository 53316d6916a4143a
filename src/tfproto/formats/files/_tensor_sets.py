"""Named tensors, whichever kind of file holds them."""

from __future__ import annotations

import abc
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfproto.formats._arrays import _dtypes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.checkpoints import Checkpoint, TensorInfo, Weights

RUN_SIZE = 1 << 22


class Selection(NamedTuple):
    """Which of a file's tensors are wanted."""

    weights: bool = False
    tags: str | None = None
    name: str | None = None
    """Only this one, so that a model can choose between its variables and its constants."""


class TensorSet(Mapping[str, Array]):
    """A file's tensors by name. Each is read when it is asked for. Close it, or use it in a `with`.

    Of an optimizer's slot that TensorFlow stored only one slice of, the value is that slice.

    Attributes:
        metadata: The text that a safetensors file has beside its tensors.
        left_out: For each item that the file holds and this mapping does not, the reason.
    """

    def __init__(self) -> None:
        self.metadata: dict[str, str] = {}
        self.left_out: dict[str, str] = {}

    @abc.abstractmethod
    def info(self, name: str) -> TensorInfo:
        """Describe a tensor without reading it."""

    def scan(self, name: str) -> Iterator[Array]:
        """Yield a tensor's values as flat runs, in row-major order. Damage may be raised after the last."""
        yield self[name].reshape(-1)

    def rows(self, name: str, count: int | None) -> Array:
        """Return the first rows of a tensor, or with None all of it."""
        return self[name][slice(count) if self.info(name).shape else ...]

    def close(self) -> None:
        """Release the files."""

    def __enter__(self) -> TensorSet:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Listed(TensorSet):
    """Tensors that are all described when their file is opened."""

    def __init__(self) -> None:
        super().__init__()
        self._infos: dict[str, TensorInfo] = {}

    def info(self, name: str) -> TensorInfo:
        return self._infos[name]

    def __contains__(self, name: object) -> bool:
        return name in self._infos

    def __iter__(self) -> Iterator[str]:
        return iter(self._infos)

    def __len__(self) -> int:
        return len(self._infos)


class InMemory(Listed):
    def __init__(self, arrays: dict[str, Array]) -> None:
        super().__init__()
        self._arrays = arrays
        for name, array in arrays.items():
            dtype = _dtypes.of_numpy(array.dtype)
            self._infos[name] = TensorInfo(name, dtype.name, array.shape, dtype.nbytes(array.shape), ())

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]


class Stored(TensorSet):
    """A checkpoint's tensors, or a model's weights, which lie in a checkpoint unless the graph is frozen."""

    def __init__(self, view: Checkpoint | Weights, checkpoint: Checkpoint | None) -> None:
        super().__init__()
        self._view = view
        self.checkpoint = checkpoint

    def info(self, name: str) -> TensorInfo:
        return self._view.info(name)

    def scan(self, name: str) -> Iterator[Array]:
        return super().scan(name) if is_partial(self.info(name)) else self._view.scan(name)

    def rows(self, name: str, count: int | None) -> Array:
        if isinstance(self._view, Checkpoint) and self.info(name).shape:
            return self._view.read(name, slice(count))
        return super().rows(name, count)

    def close(self) -> None:
        if self.checkpoint is not None:
            self.checkpoint.close()

    def __getitem__(self, name: str) -> Array:
        if isinstance(self._view, Checkpoint) and is_partial(info := self.info(name)):
            return self._view.read(name, info.slices[0])
        return self._view[name]

    def __contains__(self, name: object) -> bool:
        return name in self._view

    def __iter__(self) -> Iterator[str]:
        return iter(self._view)

    def __len__(self) -> int:
        return len(self._view)


def is_partial(info: TensorInfo) -> bool:
    """Tell whether this is an optimizer's slot for one part of a partitioned variable.

    TensorFlow may give each such slot a name of its own, the shape of the whole variable, and only its own slice.
    """
    if len(info.slices) != 1 or not re.search(r"/part_\d+/", info.name):
        return False
    return any(len(range(size)[part]) < size for part, size in zip(info.slices[0], info.shape, strict=True))


def listing(tensors: TensorSet) -> list[dict[str, Any]]:
    infos = map(tensors.info, tensors)
    rows = [{"name": i.name, "dtype": i.dtype, "shape": i.shape, "bytes": i.nbytes} for i in infos]
    return rows + [{"name": name, "dtype": "?", "shape": None, "bytes": None} for name in tensors.left_out]
