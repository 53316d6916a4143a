"""Rename and drop a checkpoint's tensors, so that TensorFlow still restores it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack

from tfproto._io._location import AnyPath, Location
from tfproto.errors import without_secrets
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.checkpoints import _object_graph, _training_state
from tfproto.formats.checkpoints._checkpoint import Checkpoint, save
from tfproto.formats.checkpoints._graph_edit import GraphEdit, Patterns


def edit(
    source: AnyPath | Checkpoint,
    target: AnyPath,
    *,
    rename: Mapping[str, str] | None = None,
    drop: str | Iterable[str] | None = None,
    version: int | None = None,
    max_shard_size: int | None = None,
) -> str:
    """Copy a checkpoint with tensors renamed or dropped, keeping its object graph in step.

    Optimizers' slots follow their variables. All names refer to the source, so two can be swapped.
    One tensor is held at a time, and a partitioned one is written whole.

    >>> from tfproto.formats import checkpoints
    >>> tensors = {"old/w": [1.0], "old/w/Adam": [0.0], "head/w": [2.0]}
    >>> prefix = checkpoints.save("memory://edit/model", tensors)
    >>> list(checkpoints.open(checkpoints.edit(prefix, prefix, rename={"old": "new"}, drop=["head/*"])))
    ['new/w', 'new/w/Adam']

    Args:
        source: Anything that `open` takes, or an open checkpoint.
        target: The new prefix. If it is the same as `source`, the checkpoint is replaced.
        rename: Keys or object paths, with their new ones. An object moves with all that is beneath it, and
            missing parents are made. In a checkpoint that was saved by name, a scope counts as an object.
        drop: Glob patterns for keys or object paths, in which `*` also matches slashes. What is beneath
            a dropped object goes too, unless another object holds it.
        version: As for `save`. By default that of the source.
        max_shard_size: As for `save`.

    Returns:
        The prefix of the new checkpoint.

    Raises:
        KeyError: The checkpoint has nothing by a name in `rename`.
        ValueError: A new name is taken or cannot be used, or no pattern in `drop` matches anything.
            If only some match nothing, that is a warning.
    """
    renames, patterns = dict(rename or {}), Patterns([drop] if isinstance(drop, str) else drop or ())
    if not all(isinstance(name, str) for name in (*renames, *renames.values(), *patterns.given)):
        raise TypeError("the names in rename and the patterns in drop must be str")
    prefix = Location(target)
    with ExitStack() as opened:
        if isinstance(source, Checkpoint):
            checkpoint = source
        else:
            checkpoint = opened.enter_context(Checkpoint(source))
            if Location(source).resolved() == prefix.resolved():
                prefix = Location(checkpoint.prefix)  # The source may be a folder, or one file of several.
        keys, graph = _plan(checkpoint, renames, patterns)
        if idle := ", ".join(repr(pattern) for pattern in patterns.given if pattern not in patterns.used):
            problem = f"nothing in {without_secrets(checkpoint.prefix)} matches {idle}"
            if not patterns.used:
                raise ValueError(problem)
            warnings.warn(problem, stacklevel=2)

        def tensors() -> Iterator[tuple[str, Array | bytes]]:
            for new, old in keys.items():
                yield new, checkpoint[old]
            if graph is not None:
                yield _object_graph.KEY, graph
            opened.close()  # Windows cannot replace a file that is open.

        version = checkpoint.version if version is None else version
        return save(prefix, tensors(), version=version, max_shard_size=max_shard_size)


def _plan(
    checkpoint: Checkpoint, renames: dict[str, str], patterns: Patterns
) -> tuple[dict[str, str], bytes | None]:
    """Return the old key for each new one, and the new object graph."""
    if checkpoint.object_graph is None:
        pairs, graph = _by_name(checkpoint, list(checkpoint), renames, patterns), None
    else:
        if _object_graph.KEY in renames and renames.pop(_object_graph.KEY) != _object_graph.KEY:
            raise ValueError(f"{_object_graph.KEY} cannot be renamed")
        objects = GraphEdit(checkpoint.object_graph, checkpoint)
        moves = {old: renames.pop(old) for old in list(renames) if objects.knows(old)}
        if lost := objects.drop(patterns):
            warnings.warn(
                f"only a dropped optimizer held {len(lost)} of the model's weights, such as {lost[0]!r}, "
                "so they are dropped too",
                stacklevel=3,
            )
        if objects.drop_listed_slots():
            warnings.warn(
                "a Keras optimizer keeps its state by position, and now has gaps: it fits only a model that has "
                "other variables in the places of the dropped ones. For any other, drop the optimizer too",
                stacklevel=3,
            )
        objects.rename({old: new for old, new in moves.items() if old != new})
        proto, pairs = objects.finish()
        others = [key for key in checkpoint if key not in objects.owners and key != _object_graph.KEY]
        pairs += _by_name(checkpoint, others, renames, patterns)
        graph = proto.SerializeToString()
        if _object_graph.KEY in patterns.given:  # By its exact name only: `_*` is not meant for it.
            patterns.used.add(_object_graph.KEY)
            graph = None
    keys: dict[str, str] = {}
    for old, new in pairs:
        if keys.setdefault(new, old) != old:
            raise ValueError(f"{new!r} is already taken: it would name both {keys[new]!r} and {old!r}")
    return keys, graph


def _by_name(
    checkpoint: Checkpoint, keys: list[str], renames: dict[str, str], patterns: Patterns
) -> list[tuple[str, str]]:
    """Return the old and the new name of each tensor that is kept, among keys that no object graph names."""
    tensors = {key: checkpoint.info(key) for key in keys}
    slots = _training_state.named_slots(tensors)

    def with_scopes(key: str) -> list[str]:
        """Innermost first. The name of another tensor means only that tensor, so it is no scope."""
        parts = key.split("/")
        scopes = ("/".join(parts[:length]) for length in range(len(parts) - 1, 0, -1))
        return [key, *(scope for scope in scopes if scope not in tensors)]

    def new_name(key: str) -> str | None:
        names = with_scopes(key)
        variable = new_name(slots[key]) if key in slots else ""
        if patterns.matching(*names) or variable is None:
            if key in renames:
                raise ValueError(f"{key!r} is both renamed and dropped")
            return None
        if key not in renames and variable and variable != slots[key]:
            return f"/{key}".replace(f"/{slots[key]}/", f"/{variable}/", 1)[1:]
        return next((renames[name] + key.removeprefix(name) for name in names if name in renames), key)

    known = {name for key in keys for name in with_scopes(key)}
    for old in renames:
        if old not in known:
            raise KeyError(f"no tensor or object {old!r} in {without_secrets(checkpoint.prefix)}")
    return [(key, new) for key in keys if (new := new_name(key)) is not None]
