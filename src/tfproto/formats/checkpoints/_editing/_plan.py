"""Work out the keys and the object graph that follow from renaming and dropping, before anything is written."""

from __future__ import annotations

import functools
from typing import NamedTuple

from tfproto.errors import UsageError
from tfproto.formats._protocol._tensor_sets import OBJECT_GRAPH
from tfproto.formats.checkpoints._editing import _graph_drop
from tfproto.formats.checkpoints._editing._graph_edit import GraphEdit
from tfproto.formats.checkpoints._editing._graph_move import Mover
from tfproto.formats.checkpoints._editing._graph_names import GraphNames, Patterns
from tfproto.formats.checkpoints._editing._tensor_names import TensorNames, renamed, scopes_of


class Plan(NamedTuple):
    """What an edit will write.

    Attributes:
        old_keys: For each new key, the old one. The object graph is not among them.
        graph: The new object graph, serialized, if there is one.
        doubts: A sentence about each consequence that the caller may not have meant.
    """

    old_keys: dict[str, str]
    graph: bytes | None
    doubts: list[str]


def plan_edit(names: TensorNames, renames: dict[str, str], patterns: Patterns) -> Plan:
    if names.graph is None:
        return Plan(_by_new_key(_edit_plain_keys(names, list(names.checkpoint), renames, patterns)), None, [])
    return _plan_with_objects(names, names.graph, dict(renames), patterns)


def _plan_with_objects(
    names: TensorNames, old: GraphNames, renames: dict[str, str], patterns: Patterns
) -> Plan:
    if renames.pop(OBJECT_GRAPH, OBJECT_GRAPH) != OBJECT_GRAPH:
        raise UsageError(f"{OBJECT_GRAPH} cannot be renamed")
    moves, new_own_names, other_renames = names.split_renames(renames)

    objects, doubts = GraphEdit(old), []
    if lost := _graph_drop.drop(objects, patterns, names):
        doubts.append(
            f"only a dropped optimizer held {len(lost)} of the model's weights, such as {lost[0]!r}, "
            "so they would be dropped too"
        )
    if _graph_drop.drop_listed_slots(objects):
        doubts.append(
            "a Keras optimizer keeps its state by position, and would have gaps: it would fit only a model "
            "that has other variables in the places of the dropped ones. For any other, drop the optimizer too"
        )
    Mover(objects).rename({source: target for source, target in moves.items() if source != target})
    for key, name in new_own_names.items():
        for each in (key, *names.copies_of(key)):
            objects.set_own_name(each, name)
    proto, pairs = objects.finish()
    _check_own_names(names, new_own_names, renames, kept={key for key, _ in pairs})

    other_keys = [key for key in names.checkpoint if key not in old.owners and key != OBJECT_GRAPH]
    pairs += _edit_plain_keys(names, other_keys, other_renames, patterns)
    if OBJECT_GRAPH in patterns.given:  # By its exact name only: `_*` is not meant for it.
        patterns.used.add(OBJECT_GRAPH)
        return Plan(_by_new_key(pairs), None, doubts)
    return Plan(_by_new_key(pairs), proto.SerializeToString(), doubts)


def _check_own_names(
    names: TensorNames, new_own_names: dict[str, str], renames: dict[str, str], kept: set[str]
) -> None:
    """`weights` gives a variable's own name only if it is unique, so a rename to a taken one would not show."""
    pairs = []
    for name, key in names.own_names.items():
        new_name = new_own_names.get(key, name)
        if key not in kept:
            if key in new_own_names and name in renames:
                raise UsageError(f"{name!r} is both renamed and dropped")
        elif key in new_own_names and not all(new_name.split("/")):
            raise UsageError(f"{new_name!r} cannot be the name of a weight")
        else:
            pairs.append((name, new_name))
    _by_new_key(pairs)


def _by_new_key(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Turn pairs of an old and a new name into a dict from new to old, and refuse a name that is given twice."""
    old_keys: dict[str, str] = {}
    for old, new in pairs:
        if old_keys.setdefault(new, old) != old:
            raise UsageError(f"{new!r} is already taken: it would name both {old_keys[new]!r} and {old!r}")
    return old_keys


def _edit_plain_keys(
    names: TensorNames, keys: list[str], renames: dict[str, str], patterns: Patterns
) -> list[tuple[str, str]]:
    """Return the old and the new name of each tensor that is kept, among keys that no object graph names."""
    checkpoint, roles = names.checkpoint, names.roles

    @functools.cache
    def with_scopes(key: str) -> list[str]:
        # The name of another tensor means only that tensor, so it is no scope.
        return [key, *(scope for scope in scopes_of(key) if scope not in checkpoint)]

    def new_key(key: str) -> str | None:
        """Return None for a tensor that is dropped. A slot follows its variable."""
        variable = roles.of[key].variable
        new_variable = new_key(variable) if variable else variable
        is_dropped = patterns.given and patterns.matching(*with_scopes(key))
        if is_dropped or new_variable is None:
            if key in renames:
                raise UsageError(f"{key!r} is both renamed and dropped")
            return None
        if new_variable != variable and key not in renames:
            # The variable's name is a run of the slot's parts. Mesh TensorFlow adds to the name itself.
            start = max(0, f"/{key}".find(f"/{variable}/"))
            return key[:start] + new_variable + key[start + len(variable) :]
        return renamed(with_scopes(key), renames)

    known = {name for key in keys for name in with_scopes(key)}
    for old in renames:
        if old not in known:
            raise KeyError(f"no tensor or object {old!r} in {checkpoint._place}")
    pairs = []
    for key in keys:
        if (new := new_key(key)) is not None:
            pairs.append((key, new))
    return pairs
