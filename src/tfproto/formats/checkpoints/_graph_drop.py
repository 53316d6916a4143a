"""Drop objects and tensors from an object graph."""

from __future__ import annotations

from tfproto.formats.checkpoints import _listed_slots
from tfproto.formats.checkpoints._graph_edit import GraphEdit
from tfproto.formats.checkpoints._graph_names import Patterns
from tfproto.formats.checkpoints._object_graph import ATTRIBUTES, VARIABLE, keys_of
from tfproto.formats.checkpoints._object_paths import readable_paths, shortest_tree
from tfproto.formats.checkpoints._recorded import TRAINED

# Keras also lists variables under these names. Being listed does not keep a dropped layer's variable.
_LISTS = {TRAINED, "variables", "trainable_variables", "non_trainable_variables", "_all_variables"}


def drop(edit: GraphEdit, patterns: Patterns) -> list[str]:
    """Drop the topmost objects whose paths match, and then the tensors whose keys do.

    Return the keys of weights that go only because no object but a dropped optimizer held them.
    """
    dropped = edit.old.matching_objects(patterns)
    of_objects = set(patterns.used)
    beneath = set(dropped)
    for child, (parent, _) in edit.old.tree.items():
        if parent in beneath:
            beneath.add(child)
    paths = readable_paths(edit.old.graph.nodes)
    for number, node in enumerate(edit.nodes):
        covered = number in beneath or (number in edit.slots and edit.slots[number][2] in beneath)
        for attribute in list(node.attributes):
            keys = keys_of(attribute, edit.old.stored) or [attribute.checkpoint_key]
            names = list(keys)
            if number in edit.slots and number in paths:
                names.append(str(paths[number]))
            elif attribute.name != VARIABLE and number in paths:
                names += [str(paths[number] / key.rpartition(ATTRIBUTES)[2]) for key in keys]
            # Beneath a dropped object, a tensor stays if it has another holder, as a Keras 3 kernel
            # whose key starts with `optimizer/` does. Only a pattern of its own drops it.
            if patterns.matching(*names) - (of_objects if covered else set()):
                node.attributes.remove(attribute)
    owned = _owned(edit)
    edit.cut(dropped)
    edit.cut(owned - _owned(edit))
    kept = shortest_tree(edit.nodes)
    return [
        attribute.checkpoint_key
        for number, (parent, _) in edit.old.tree.items()
        if parent and edit.old.tree[parent][1] == TRAINED
        if number not in owned and number not in kept and number not in dropped
        for attribute in edit.nodes[number].attributes
    ]


def drop_listed_slots(edit: GraphEdit) -> bool:
    """Drop what Keras's optimizers keep for the dropped variables. Tell whether their lists have gaps."""
    old, new = edit.old.graph.nodes, edit.nodes
    kept = {each for each in shortest_tree(new) if new[each].attributes or not old[each].attributes}
    slots, has_gaps = _listed_slots.orphans(old, kept)
    edit.cut(slots)
    return has_gaps


def _owned(edit: GraphEdit) -> set[int]:
    return set(shortest_tree(edit.nodes, lambda parent, name, child: name not in _LISTS))
