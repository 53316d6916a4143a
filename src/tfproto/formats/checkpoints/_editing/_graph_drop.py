"""Drop objects and tensors from an object graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from tfproto.formats._protocol._tensor_sets import ATTRIBUTES, VARIABLE
from tfproto.formats.checkpoints._editing._graph_edit import GraphEdit
from tfproto.formats.checkpoints._editing._graph_names import Patterns
from tfproto.formats.checkpoints._editing._tensor_names import TensorNames
from tfproto.formats.checkpoints._objects._object_paths import Node, children_of, shortest_tree
from tfproto.formats.checkpoints._objects._recorded_roles import TRAINED

# Keras also lists variables under these names. Being listed does not keep a dropped layer's variable.
_LISTS = {TRAINED, "variables", "trainable_variables", "non_trainable_variables", "_all_variables"}
_STATE = "_variables"
_MARKS = {"_trainable_variables_indices", "_index_dict"}  # Of Keras 3 and of Keras 2.


def drop(edit: GraphEdit, patterns: Patterns, names: TensorNames) -> list[str]:
    """Drop the topmost objects whose paths match, the tensors whose keys do, and the weights whose names do.

    Return the keys of weights that go only because no object but a dropped optimizer held them.
    """
    dropped = edit.old.matching_objects(patterns)
    _drop_matching_keys(edit, patterns, dropped)
    for key in names.dropped_weights(patterns):
        if key in edit.old.owners:
            dropped.add(edit.old.owners[key][0])
    owned = _owned(edit)
    edit.cut(dropped)
    edit.cut(owned - _owned(edit))

    accounted_for = owned | dropped | set(shortest_tree(edit.nodes))
    lost = []
    for number, (parent, _) in edit.old.tree.items():
        is_listed_by_optimizer = parent and edit.old.tree[parent][1] == TRAINED
        if is_listed_by_optimizer and number not in accounted_for:
            lost += [attribute.checkpoint_key for attribute in edit.nodes[number].attributes]
    return lost


def _drop_matching_keys(edit: GraphEdit, patterns: Patterns, dropped: set[int]) -> None:
    """Remove the attributes whose keys match, or whose paths do, for a slot or a value that is no variable."""
    patterns_of_objects = set(patterns.used)
    beneath = set(dropped)
    for child, (parent, _) in edit.old.tree.items():
        if parent in beneath:
            beneath.add(child)
    paths = edit.old.graph._paths
    for number, node in enumerate(edit.nodes):
        is_slot = number in edit.slots
        is_beneath = number in beneath or (is_slot and edit.slots[number][2] in beneath)
        for attribute in list(node.attributes):
            keys = edit.old.graph._keys[attribute.checkpoint_key] or [attribute.checkpoint_key]
            names = list(keys)
            if number in paths and is_slot:
                names.append(str(paths[number]))
            elif number in paths and attribute.name != VARIABLE:
                names += [str(paths[number] / key.rpartition(ATTRIBUTES)[2]) for key in keys]
            matching = patterns.matching(*names)
            # Beneath a dropped object, a tensor stays if it has another holder, as a Keras 3 kernel
            # whose key starts with `optimizer/` does. Only a pattern of its own drops it.
            if is_beneath:
                matching -= patterns_of_objects
            if matching:
                node.attributes.remove(attribute)


def _owned(edit: GraphEdit) -> set[int]:
    """Return the objects that something holds, other than one of Keras's lists of variables."""
    return set(shortest_tree(edit.nodes, lambda parent, name, child: name not in _LISTS))


def drop_listed_slots(edit: GraphEdit) -> bool:
    """Drop what Keras's optimizers keep for the dropped variables. Tell whether that leaves gaps in their lists.

    Since Keras 2.11 an object graph holds those in plain lists, and not as slots.
    """
    nodes = edit.old.graph.nodes
    kept = set()
    for number in shortest_tree(edit.nodes):
        lost_its_value = nodes[number].attributes and not edit.nodes[number].attributes
        if not lost_its_value:
            kept.add(number)

    orphans: set[int] = set()
    has_gaps = False
    for number in kept:
        children = children_of(nodes[number])
        if _STATE not in children or _MARKS.isdisjoint(children):
            continue
        lists = {name: children_of(nodes[child]) for name, child in children.items()}
        state, trained = lists.pop(_STATE), lists.pop(TRAINED, {})
        if trained:
            orphans |= _listed_beside_dropped(lists.values(), trained, kept) & set(state.values())
        else:
            orphans |= _named_after_dropped(nodes, set(state.values()), kept)
        for items in (state, trained):
            stays = [item in kept and item not in orphans for item in items.values()]
            has_gaps |= any(later and not earlier for earlier, later in pairwise(stays))
    edit.cut(orphans)
    return has_gaps


def _listed_beside_dropped(
    lists: Iterable[dict[str, int]], trained: dict[str, int], kept: set[int]
) -> set[int]:
    """Keras 3 lists the variables, and has a list for each kind of slot that is in the same order."""
    positions = [position for position, variable in trained.items() if variable not in kept]
    return {items[position] for items in lists for position in positions if position in items}


def _named_after_dropped(nodes: Sequence[Node], slots: set[int], kept: set[int]) -> set[int]:
    """Keras 2 does not list the variables, but ends a slot's name with its variable's, as in `Adam/m/out/bias`."""
    is_kept: dict[str, bool] = defaultdict(bool)
    for number, node in enumerate(nodes):
        if number not in slots:
            for attribute in node.attributes:
                is_kept[attribute.full_name] |= number in kept
    orphans = set()
    for slot in slots:
        for attribute in nodes[slot].attributes:
            parts = attribute.full_name.split("/")
            endings = ["/".join(parts[start:]) for start in range(1, len(parts))]
            variables = [ending for ending in endings if ending in is_kept]
            if variables and not is_kept[variables[0]]:  # The longest ending is its variable's name.
                orphans.add(slot)
    return orphans
