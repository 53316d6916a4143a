"""Compare two files: their tensors, their fields, or for two graphs both."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import tfproto
from tfproto._io._location import AnyPath
from tfproto.errors import UnsupportedError, UsageError
from tfproto.formats import checkpoints
from tfproto.formats._finding._found import Found
from tfproto.formats._protocol._format import Job
from tfproto.formats.files._identify import resolved
from tfproto.formats.files._inspect import format_of, open_tensors
from tfproto.pb.tensorflow import GraphDef


@dataclass(frozen=True)
class Comparison:
    """What `diff` found.

    Attributes:
        tensors: The tensors that differ, sorted by name.
        tensor_count: How many tensors either side has, or None if tensors were not compared.
        fields: The fields that differ, or None unless each side is a file of one message.
    """

    tensors: list[checkpoints.Difference]
    tensor_count: int | None
    fields: list[tfproto.Difference] | None

    @property
    def same(self) -> bool:
        """Whether nothing differs."""
        return not self.tensors and not self.fields


def diff(
    a: AnyPath | Found,
    b: AnyPath | Found,
    *,
    weights: bool = False,
    tags: str | None = None,
    only_fields: bool = False,
) -> Comparison:
    """Compare the tensors of two checkpoints, models, safetensors or npz files, or the fields of two messages.

    Two graph files are compared in both ways. A few megabytes of each side's tensors are read at a time.

        >>> from tfproto.formats import checkpoints, files
        >>> old = checkpoints.save("memory://compare/old", {"w": [1.0, 2.0], "b": 0.0})
        >>> new = checkpoints.save("memory://compare/new.safetensors", {"w": [1.0, 2.5], "b": 0.0})
        >>> [(each.name, each.max_abs) for each in files.diff(old, new).tensors]
        [('w', 0.5)]

    Args:
        a: What `identify` takes or returns.
        b: The same, for the later side.
        weights: Compare only what `convert` writes with `weights=True`, under the model's own names.
        tags: The tag set of the graphs whose tensors are compared. By default it is the first.
        only_fields: Compare two graph files as plain messages, with their constants as fields.

    Returns:
        The differences.

    Raises:
        UsageError: A side has no tensors and is not one message, or the messages are of two classes.
        UnsupportedError: A file has an item that cannot be read as a tensor, such as a pickle.
        DecodeError: A side is damaged.
    """
    first, second = resolved(a), resolved(b)
    if weights or not (_is_one_message(first) and _is_one_message(second)):
        return Comparison(*_compare_tensors(first, second, weights, tags), fields=None)

    tensors: list[checkpoints.Difference] = []
    count = None
    if not only_fields and "tensors" in format_of(first).reads and "tensors" in format_of(second).reads:
        with suppress(FileNotFoundError):  # A .meta file can be compared without its checkpoint.
            tensors, count = _compare_tensors(first, second, weights, tags)
    return Comparison(tensors, count, _compare_fields(first, second, skip_constants=count is not None))


def _is_one_message(found: Found) -> bool:
    return found.files == (found.path,) and "message" in format_of(found).reads


def _compare_tensors(
    first: Found, second: Found, weights: bool, tags: str | None
) -> tuple[list[checkpoints.Difference], int]:
    with (
        open_tensors(first, weights=weights, tags=tags) as before,
        open_tensors(second, weights=weights, tags=tags) as after,
    ):
        for found, tensors in ((first, before), (second, after)):
            for name, why in tensors.unreadable().items():
                raise UnsupportedError(f"{name!r} cannot be compared, since {why}", path=found.path)
        return checkpoints.diff(before, after), len({*before, *after})


def _compare_fields(first: Found, second: Found, skip_constants: bool) -> list[tfproto.Difference]:
    before, after = (format_of(found).message(found, Job()) for found in (first, second))
    if type(before) is not type(after):
        raise UsageError(
            f"a {before.DESCRIPTOR.full_name} cannot be compared with a {after.DESCRIPTOR.full_name}"
        )
    if skip_constants and isinstance(before, GraphDef) and isinstance(after, GraphDef):
        for node in (*before.node, *after.node):
            if node.op == "Const" and "value" in node.attr:  # Its value was compared as a tensor.
                del node.attr["value"]
    return tfproto.diff(before, after)
