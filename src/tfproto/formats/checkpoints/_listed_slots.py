"""The slots of Keras's optimizers since 2.11, which an object graph holds in plain lists and not as slots."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from tfproto.formats.checkpoints._object_paths import Node, children_of
from tfproto.formats.checkpoints._recorded import TRAINED

_STATE = "_variables"
_MARKS = {"_trainable_variables_indices", "_index_dict"}  # Of Keras 3 and of Keras 2.


def orphans(nodes: Sequence[Node], kept: Collection[int]) -> tuple[set[int], bool]:
    """Return the slots of kept optimizers whose variables are not kept, and whether that leaves gaps in lists."""
    found: set[int] = set()
    has_gaps = False
    for number in kept:
        children = children_of(nodes[number])
        if _STATE not in children or _MARKS.isdisjoint(children):
            continue
        lists = {name: children_of(nodes[child]) for name, child in children.items()}
        state, trained = lists.pop(_STATE), lists.pop(TRAINED, {})
        if trained:  # Each kind of slot has a list that runs beside that of the variables.
            gone = [place for place, variable in trained.items() if variable not in kept]
            beside = {items.get(place) for items in lists.values() for place in gone}
            found.update(slot for slot in state.values() if slot in beside)
        else:
            found |= _named_after_dropped(nodes, set(state.values()), kept)
        for items in (state, trained):
            stays = [item in kept and item not in found for item in items.values()]
            has_gaps |= stays != sorted(stays, reverse=True)
    return found, has_gaps


def _named_after_dropped(nodes: Sequence[Node], slots: set[int], kept: Collection[int]) -> set[int]:
    """Keras 2 does not list the variables, but ends a slot's name with its variable's, as in `Adam/m/out/bias`."""
    is_kept: dict[str, bool] = defaultdict(bool)
    for number, node in enumerate(nodes):
        if number not in slots:
            for attribute in node.attributes:
                is_kept[attribute.full_name] |= number in kept
    found = set()
    for slot in slots:
        for attribute in nodes[slot].attributes:
            parts = attribute.full_name.split("/")
            endings = ("/".join(parts[start:]) for start in range(1, len(parts)))
            if not next((is_kept[ending] for ending in endings if ending in is_kept), True):
                found.add(slot)
    return found
