"""The three names by which a caller may mean a tensor: its key, its object path, and its name as a weight."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from tfproto.errors import UsageError
from tfproto.formats._protocol._tensor_sets import ATTRIBUTES
from tfproto.formats.checkpoints._checkpoint import Checkpoint
from tfproto.formats.checkpoints._editing._graph_names import GraphNames, Patterns
from tfproto.formats.checkpoints._objects._recorded_roles import COPY
from tfproto.formats.checkpoints._objects._weights import weights_of


class TensorNames:
    """The names in a checkpoint that is about to be edited.

    Attributes:
        checkpoint: The source of the edit.
        roles: What each of its tensors is taken for.
        graph: Its object graph, or None if it was saved by name.
        weight_keys: The key of each weight, by the name that `weights` gives.
        own_names: The part of `weight_keys` whose names are the variables' own, and neither keys nor paths.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.roles = checkpoint._roles()
        self.graph = None if checkpoint.object_graph is None else GraphNames(checkpoint.object_graph)
        self.weight_keys = weights_of(checkpoint, self.roles)._keys
        owners = self.graph.owners if self.graph else {}
        self.own_names = {
            name: key
            for name, key in self.weight_keys.items()
            if key in owners and owners[key][1].full_name == name
        }
        self._copies: dict[str, list[str]] = defaultdict(list)
        for key, role in self.roles.of.items():
            if role.kind == COPY:
                self._copies[role.variable].append(key)

    def key_of(self, name: str) -> str | None:
        """Return the key of the one tensor that a name means, or None if it means none."""
        if name in self.checkpoint:
            return name
        as_weight = self.weight_keys.get(name)
        as_path = self.graph.key_at(name) if self.graph else None
        if as_weight and as_path and as_weight != as_path:
            keys = sorted([as_weight, as_path])
            raise UsageError(f"{name!r} is one tensor's name and another's path; give one of the keys {keys}")
        return as_weight or as_path

    def copies_of(self, key: str) -> list[str]:
        """Return the keys under which early releases of Keras 3 exported a weight a second time."""
        return self._copies.get(key, [])

    def dropped_weights(self, patterns: Patterns) -> list[str]:
        """Return the keys of the weights whose names match, once the patterns were tried on keys and paths.

        A scope such as `sequential/dense` stands for the weights in it, unless it matched a key or a path.
        """
        matched_before = set(patterns.used)
        keys = []
        for name, key in self.weight_keys.items():
            if name in patterns.given and self.key_of(name) == key and not self._is_other_object(name):
                patterns.used.add(name)
                keys.append(key)
            elif name in self.own_names:
                by_name = patterns.matching(name) - {name}
                by_scope = patterns.matching(*scopes_of(name)) - matched_before
                if by_name or by_scope:
                    keys.append(key)
        return keys + [copy for key in keys for copy in self.copies_of(key)]

    def _is_other_object(self, name: str) -> bool:
        """Tell whether a weight's name is also the path of an object that is no variable, such as its layer."""
        return self.graph is not None and self.graph.knows(name) and self.graph.key_at(name) is None

    def split_renames(
        self, renames: Mapping[str, str]
    ) -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
        """Sort the caller's renames by what they change. A path that is also its variable's own name changes both.

        Returns:
            The moves of objects; by key, the new own names of variables; and the renames of all other keys.
        """
        assert self.graph is not None
        own_scopes = {scope for name in self.own_names for scope in scopes_of(name)}
        moves: dict[str, str] = {}
        of_own_names: dict[str, str] = {}
        others: dict[str, str] = {}
        for old, new in renames.items():
            key = self.key_of(old)
            is_own_name = (
                old in self.own_names and self.own_names[old] == key and not self._is_other_object(old)
            )
            if self.graph.knows(old):
                moves[old] = new
                if is_own_name and ATTRIBUTES not in new:
                    of_own_names[old] = new
            elif is_own_name and ATTRIBUTES in new:
                moves[self.own_names[old]] = new
            elif is_own_name or (old in own_scopes and key is None):
                of_own_names[old] = new
            else:
                others[old] = new

        new_own_names = {}
        for name, key in self.own_names.items():
            # The name of another weight means only that weight, so it is no scope.
            scopes = [scope for scope in scopes_of(name) if scope not in self.weight_keys]
            if (new_name := renamed([name, *scopes], of_own_names)) != name:
                new_own_names[key] = new_name
        return moves, new_own_names, others


def scopes_of(name: str) -> list[str]:
    """Return the scopes of a name, innermost first: `a/b` and `a` for `a/b/c`."""
    scopes = []
    while "/" in name:
        name = name.rpartition("/")[0]
        scopes.append(name)
    return scopes


def renamed(name_and_scopes: list[str], renames: Mapping[str, str]) -> str:
    """Return a name after the first rename that applies to it or to one of its scopes."""
    name = name_and_scopes[0]
    for start in name_and_scopes:
        if start in renames:
            return renames[start] + name.removeprefix(start)
    return name
