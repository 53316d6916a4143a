"""Change, rename and drop a checkpoint's tensors, so that TensorFlow still restores it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from tfproto._io._location import AnyPath, Location
from tfproto.errors import Remedy, UsageError
from tfproto.formats._arrays import _dtypes, _raw, _shapes
from tfproto.formats._arrays._coercion import about, as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding._layout import VARIABLES, graph_file
from tfproto.formats.checkpoints._checkpoint import Checkpoint, write
from tfproto.formats.checkpoints._editing import _graph_drop
from tfproto.formats.checkpoints._editing._graph_edit import GraphEdit
from tfproto.formats.checkpoints._editing._graph_move import Mover
from tfproto.formats.checkpoints._editing._graph_names import GraphNames, Patterns
from tfproto.formats.checkpoints._objects import _object_graph
from tfproto.formats.checkpoints._objects._recorded_roles import COPY
from tfproto.formats.checkpoints._objects._roles import Roles
from tfproto.formats.checkpoints._objects._weights import weights_of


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
    One tensor is held at a time, and in version 2 a partitioned one keeps its slices.

    >>> from tfproto.formats import checkpoints
    >>> tensors = {"old/w": [1.0], "old/w/Adam": [0.0], "head/w": [2.0]}
    >>> prefix = checkpoints.save("memory://edit/model", tensors)
    >>> list(checkpoints.open(checkpoints.edit(prefix, prefix, rename={"old": "new"}, drop=["head/*"])))
    ['new/w', 'new/w/Adam']

    Args:
        source: Anything that `open` takes, or an open checkpoint.
        target: The new prefix. If it is the same as `source`, the checkpoint is replaced. A SavedModel's
            folder stands for its variables.
        values: Keys, object paths or the names that `weights` gives, with new arrays of the same shape and
            dtype. Python's own numbers and lists are cast.
        rename: Keys or object paths, with their new ones. An object moves with all that is beneath it, and
            missing parents are made. In a checkpoint that was saved by name, a scope counts as an object.
        drop: Glob patterns for keys or object paths, in which `*` also matches slashes. What is beneath
            a dropped object goes too, unless another object holds it.
        strict: Refuse if one of several patterns matches nothing, if weights would go with an optimizer that
            alone holds them, or if a Keras optimizer would be left with gaps in its state.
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
    renames, patterns = dict(rename or {}), Patterns([drop] if isinstance(drop, str) else drop or ())
    if not all(isinstance(name, str) for name in (*values, *renames, *renames.values(), *patterns.given)):
        raise TypeError("the names in values and rename, and the patterns in drop must be str")
    prefix = Location(target)
    with ExitStack() as opened:
        if isinstance(source, Checkpoint):
            checkpoint = source
        else:
            checkpoint = opened.enter_context(Checkpoint(source))
            if Location(source).resolved() == prefix.resolved():
                prefix = checkpoint._place  # The source may be a folder, or one file of several.
        if graph_file(prefix):
            prefix /= VARIABLES
        roles, objects = checkpoint._roles(), checkpoint.object_graph
        names = None if objects is None else GraphNames(objects)
        keys, graph, doubts = _plan(checkpoint, roles, names, renames, patterns)
        if idle := ", ".join(repr(pattern) for pattern in patterns.given if pattern not in patterns.used):
            doubts.insert(0, f"nothing matches {idle}")
        if doubts and (strict or not patterns.used):
            remedies = [Remedy("strict", False, "to go on all the same")] if patterns.used else []
            raise UsageError(doubts[0], path=checkpoint.prefix, remedies=remedies)
        changed, kept = _changed_keys(checkpoint, roles, names, values), set(keys.values())
        for key, name in changed.items():
            if key not in kept:
                raise UsageError(f"{name!r} is given a value, and is dropped or is the object graph")
            _fitting(name, values[name], checkpoint.info(key))

        def tensors() -> Iterator[tuple[str, Array | bytes]]:
            for new, old in keys.items():
                if old in changed:
                    yield new, _fitting(changed[old], values[changed[old]], checkpoint.info(old))
                else:
                    yield new, _stored(checkpoint, old) if version == 2 else checkpoint[old]
            if graph is not None:
                yield _object_graph.KEY, graph
            opened.close()  # Windows cannot replace a file that is open.

        version = checkpoint.version if version is None else version
        partitions = {new: checkpoint.info(old).slices for new, old in keys.items()}
        return write(prefix, tensors(), version, max_shard_size, partitions)


def _stored(checkpoint: Checkpoint, key: str) -> Array:
    """Read a tensor. TensorFlow stores only one slice of some slots, and only that is written again."""
    info = checkpoint.info(key)
    if len(info.slices) != 1:
        return checkpoint[key]
    array = _raw.allocate(info.shape, _dtypes.given(info.dtype), zeros=True)
    array[info.slices[0]] = checkpoint.read(key, info.slices[0])
    return array


def _changed_keys(
    checkpoint: Checkpoint, roles: Roles, names: GraphNames | None, values: Iterable[str]
) -> dict[str, str]:
    """Return, by key, the name under which each tensor is given a new value."""
    weights, changed = weights_of(checkpoint, roles), dict[str, str]()
    for name in values:
        meanings = [
            weights.info(name).name if name in weights else None,
            names.key_at(name) if names else None,
        ]
        keys = [name] if name in checkpoint else sorted(set(filter(None, meanings)))
        if not keys:
            raise KeyError(f"no tensor or weight {name!r} in {checkpoint._place}")
        if len(keys) > 1:
            raise UsageError(f"{name!r} is one tensor's name and another's path; give one of the keys {keys}")
        if changed.setdefault(keys[0], name) != name:
            raise UsageError(f"{changed[keys[0]]!r} and {name!r} are the same tensor")
    # The model may compute with either copy, so both change.
    copies = {key: role.variable for key, role in roles.of.items() if role.kind == COPY}
    return {copy: changed[key] for copy, key in copies.items() if key in changed} | changed


def _fitting(name: str, value: Any, info: TensorInfo) -> Array:
    dtype = _dtypes.given(info.dtype)
    with about(f"the value of {name!r}"):
        array, found = as_array(value, None if hasattr(value, "dtype") else dtype)
    # Arithmetic on a quantized array gives plain integers.
    if array.shape != info.shape or found.name not in (dtype.name, dtype.name.removeprefix("q")):
        given, stored = found.name + _shapes.spell(array.shape), info.dtype + _shapes.spell(info.shape)
        raise UsageError(f"the value of {name!r} is {given}, and the tensor is {stored}")
    return array.view(dtype.numpy)


def _plan(
    checkpoint: Checkpoint,
    roles: Roles,
    names: GraphNames | None,
    renames: dict[str, str],
    patterns: Patterns,
) -> tuple[dict[str, str], bytes | None, list[str]]:
    """Return the old key for each new one, the new object graph, and what the caller may not have meant."""
    doubts = []
    if names is None:
        pairs, graph = _by_name(checkpoint, list(checkpoint), roles, renames, patterns), None
    else:
        if _object_graph.KEY in renames and renames.pop(_object_graph.KEY) != _object_graph.KEY:
            raise UsageError(f"{_object_graph.KEY} cannot be renamed")
        objects = GraphEdit(names)
        moves = {old: renames.pop(old) for old in list(renames) if names.knows(old)}
        if lost := _graph_drop.drop(objects, patterns):
            doubts.append(
                f"only a dropped optimizer held {len(lost)} of the model's weights, such as {lost[0]!r}, "
                "so they would be dropped too"
            )
        if _graph_drop.drop_listed_slots(objects):
            doubts.append(
                "a Keras optimizer keeps its state by position, and would have gaps: it would fit only a model "
                "that has other variables in the places of the dropped ones. For any other, drop the optimizer too"
            )
        Mover(objects).rename({old: new for old, new in moves.items() if old != new})
        proto, pairs = objects.finish()
        others = [key for key in checkpoint if key not in names.owners and key != _object_graph.KEY]
        pairs += _by_name(checkpoint, others, roles, renames, patterns)
        graph = proto.SerializeToString()
        if _object_graph.KEY in patterns.given:  # By its exact name only: `_*` is not meant for it.
            patterns.used.add(_object_graph.KEY)
            graph = None
    keys: dict[str, str] = {}
    for old, new in pairs:
        if keys.setdefault(new, old) != old:
            raise UsageError(f"{new!r} is already taken: it would name both {keys[new]!r} and {old!r}")
    return keys, graph, doubts


def _by_name(
    checkpoint: Checkpoint, keys: list[str], roles: Roles, renames: dict[str, str], patterns: Patterns
) -> list[tuple[str, str]]:
    """Return the old and the new name of each tensor that is kept, among keys that no object graph names."""
    slots = {key: roles.of[key].variable for key in keys if roles.of[key].variable}

    def with_scopes(key: str) -> list[str]:
        """Innermost first. The name of another tensor means only that tensor, so it is no scope."""
        parts = key.split("/")
        scopes = ("/".join(parts[:length]) for length in range(len(parts) - 1, 0, -1))
        return [key, *(scope for scope in scopes if scope not in checkpoint)]

    def new_name(key: str) -> str | None:
        names = with_scopes(key)
        variable = new_name(slots[key]) if key in slots else ""
        if patterns.matching(*names) or variable is None:
            if key in renames:
                raise UsageError(f"{key!r} is both renamed and dropped")
            return None
        if key not in renames and variable and variable != slots[key]:
            start = max(0, f"/{key}".find(f"/{slots[key]}/"))  # Mesh TensorFlow adds to the name itself.
            return key[:start] + variable + key[start + len(slots[key]) :]
        return next((renames[name] + key.removeprefix(name) for name in names if name in renames), key)

    known = {name for key in keys for name in with_scopes(key)}
    for old in renames:
        if old not in known:
            raise KeyError(f"no tensor or object {old!r} in {checkpoint._place}")
    return [(key, new) for key in keys if (new := new_name(key)) is not None]
