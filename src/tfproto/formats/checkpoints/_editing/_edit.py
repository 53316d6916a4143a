"""Change, rename and drop a checkpoint's tensors, so that TensorFlow still restores it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from tfproto._io._location import AnyPath, Location
from tfproto.errors import Remedy, UsageError
from tfproto.formats._arrays import _dtypes, _raw, _shapes
from tfproto.formats._arrays._coercion import about, as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding._layout import VARIABLES, graph_file
from tfproto.formats._protocol._tensor_sets import OBJECT_GRAPH, TensorSet, read_each, value_shape
from tfproto.formats.checkpoints import _checkpoint
from tfproto.formats.checkpoints._checkpoint import Checkpoint
from tfproto.formats.checkpoints._editing import _save
from tfproto.formats.checkpoints._editing._graph_names import Patterns
from tfproto.formats.checkpoints._editing._plan import Plan, plan_edit
from tfproto.formats.checkpoints._editing._tensor_names import TensorNames


def edit(
    source: AnyPath | Checkpoint,
    target: AnyPath,
    *,
    values: Mapping[str, Any] | None = None,
    rename: Mapping[str, str] | None = None,
    drop: str | Iterable[str] | None = None,
    strict: bool = True,
    version: int | None = None,
    max_shard_size: int | None = None,
) -> str:
    """Copy a checkpoint with tensors changed, renamed or dropped, keeping its object graph in step.

    Optimizers' slots follow their variables. All names refer to the source, so two can be swapped.
    One large tensor is held at a time, and in version 2 a partitioned one keeps its slices.

    >>> from tfproto.formats import checkpoints
    >>> tensors = {"old/w": [1.0], "old/w/Adam": [0.0], "head/w": [2.0]}
    >>> prefix = checkpoints.save("memory://edit/model", tensors)
    >>> list(checkpoints.open(checkpoints.edit(prefix, prefix, rename={"old": "new"}, drop=["head/*"])))
    ['new/w', 'new/w/Adam']

    Args:
        source: Anything that `open` takes, or an open checkpoint.
        target: The new prefix, or a file's name as for `save`. If it is the same as `source`, the checkpoint is
            replaced. A SavedModel's folder stands for its variables.
        values: Keys, object paths or the names that `weights` gives, with new arrays of the same shape and
            dtype. Python's own numbers and lists are cast.
        rename: Keys or object paths, with their new ones. An object moves with all that is beneath it, and
            missing parents are made. In a checkpoint that was saved by name, a scope counts as an object.
            A name that `weights` gives, or a scope of such names, changes what `weights` gives.
        drop: Glob patterns for keys, object paths or the names that `weights` gives, in which `*` also matches
            slashes. What is beneath a dropped object goes too, unless another object holds it.
        strict: Refuse if one of several patterns matches nothing, if weights would go with an optimizer that
            alone holds them, if a Keras optimizer would be left with gaps in its state, or if the target is a
            SavedModel whose graph computes with its own copy of a changed weight.
        version: As for `save`. By default that of the source.
        max_shard_size: As for `save`.

    Returns:
        The prefix of the new checkpoint.

    Raises:
        KeyError: The checkpoint has nothing by a name in `values` or `rename`.
        UsageError: A value does not fit, a new name is taken or cannot be used, no pattern matches anything,
            `strict` refuses, or the target is a SavedModel that could not load the result.
    """
    values = {} if values is None else values
    renames = dict(rename or {})
    patterns = Patterns([drop] if isinstance(drop, str) else drop or ())
    if not all(isinstance(name, str) for name in (*values, *renames, *renames.values(), *patterns.given)):
        raise TypeError("the names in values and rename, and the patterns in drop must be str")

    with ExitStack() as opened:
        checkpoint = (
            source if isinstance(source, Checkpoint) else opened.enter_context(_checkpoint.open(source))
        )
        place, format = _place_and_format(source, checkpoint, Location(target), version, max_shard_size)
        names = TensorNames(checkpoint)
        plan = plan_edit(names, renames, patterns)
        _refuse_doubts(plan, patterns, strict, checkpoint.prefix)
        edited = _Edited(checkpoint, plan, _new_values(names, plan, values))
        if format != _save.CHECKPOINT:
            return _save.write_file(place, format, edited)

        infos = {name: edited.info(name) for name in edited}

        def tensors() -> Iterator[tuple[str, Array]]:
            yield from read_each(edited, infos)
            opened.close()  # Windows cannot replace a file that is open.

        partitions = {name: info for name, info in infos.items() if info.slices}
        version = checkpoint.version if version is None else version
        return _save.write_checkpoint(
            place, tensors(), version, max_shard_size, partitions, strict=strict, source=checkpoint._place
        )


def _place_and_format(
    source: AnyPath | Checkpoint,
    checkpoint: Checkpoint,
    target: Location,
    version: int | None,
    max_shard_size: int | None,
) -> tuple[Location, str]:
    given = checkpoint._place if isinstance(source, Checkpoint) else Location(source)
    if given.resolved() == target.resolved():  # The source may be a folder, or one file of several.
        return checkpoint._place, _save.CHECKPOINT
    if graph_file(target):
        return target / VARIABLES, _save.CHECKPOINT
    return target, _save.format_for(target, version, max_shard_size)


def _refuse_doubts(plan: Plan, patterns: Patterns, strict: bool, path: str) -> None:
    doubts = list(plan.doubts)
    if unused := [pattern for pattern in patterns.given if pattern not in patterns.used]:
        doubts.insert(0, f"nothing matches {', '.join(map(repr, unused))}")
    if doubts and not patterns.used:
        raise UsageError(doubts[0], path=path)
    if doubts and strict:
        raise UsageError(doubts[0], path=path, remedies=[Remedy("strict", False, "to go on all the same")])


def _new_values(names: TensorNames, plan: Plan, values: Mapping[str, Any]) -> dict[str, Callable[[], Array]]:
    """Check the caller's values, and return by old key what gives each one. Their mapping may be lazy."""
    checkpoint, kept = names.checkpoint, set(plan.old_keys.values())
    name_by_key: dict[str, str] = {}
    for name in values:
        key = names.key_of(name)
        if key is None:
            raise KeyError(f"no tensor or weight {name!r} in {checkpoint._place}")
        if key in name_by_key:
            raise UsageError(f"{name_by_key[key]!r} and {name!r} are the same tensor")
        name_by_key[key] = name
    for key, name in list(name_by_key.items()):
        for copy in names.copies_of(key):  # The model may compute with either, so both change.
            name_by_key.setdefault(copy, name)

    new_values: dict[str, Callable[[], Array]] = {}
    for key, name in name_by_key.items():
        if key not in kept:
            raise UsageError(f"{name!r} is given a value, and is dropped or is the object graph")
        new_values[key] = functools.partial(_fitted, values, name, checkpoint.info(key))
        new_values[key]()  # A value that does not fit is refused before anything is written.
    return new_values


def _fitted(values: Mapping[str, Any], name: str, info: TensorInfo) -> Array:
    value, dtype, shape = values[name], _dtypes.given(info.dtype), value_shape(info)
    with about(f"the value of {name!r}"):
        array, given_dtype = as_array(value, None if hasattr(value, "dtype") else dtype)
    # Arithmetic on a quantized array gives plain integers.
    if array.shape != shape or given_dtype.name not in (dtype.name, dtype.name.removeprefix("q")):
        given, stored = given_dtype.name + _shapes.spell(array.shape), info.dtype + _shapes.spell(shape)
        raise UsageError(f"the value of {name!r} is {given}, and the tensor is {stored}")
    return array.view(dtype.numpy)


class _Edited(TensorSet):
    """The result of an edit under its new keys, read from the source as it is asked for."""

    def __init__(self, source: Checkpoint, plan: Plan, new_values: dict[str, Callable[[], Array]]) -> None:
        self._source = source
        self._old_keys = dict(plan.old_keys)
        self._new_values = dict(new_values)
        if plan.graph is not None:
            self._old_keys[OBJECT_GRAPH] = OBJECT_GRAPH
            self._new_values[OBJECT_GRAPH] = functools.partial(_raw.objects, [plan.graph], ())
        super().__init__(self._old_keys)

    def info(self, name: str) -> TensorInfo:
        return self._source.info(self._old_keys[name])

    def __getitem__(self, name: str) -> Array:
        key = self._old_keys[name]
        return self._new_values[key]() if key in self._new_values else self._source[key]

    def load(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        keys = {name: self._old_keys[name] for name in self._names_to_load(names)}
        unchanged = self._source.load(key for key in keys.values() if key not in self._new_values)
        return {name: unchanged[key] if key in unchanged else self[name] for name, key in keys.items()}
