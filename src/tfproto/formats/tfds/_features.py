"""The features of a dataset: nested dicts of `Feature`, laid out as an example is."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tfproto._io._prefetch import fetched_once
from tfproto.errors import Remedy, UnsupportedError, UsageError
from tfproto.formats._arrays import _shapes

STILL_WORKS = "`cat --split`, and records.read with a pattern of shards, still give the raw Examples"
UNKNOWN = "unknown"
"""The encoding of a feature that cannot be read. Its kind is then the whole name of its class."""


@dataclass(frozen=True, repr=False)
class Feature:
    """One value of an example, or a Dataset, whose `step` holds the features of each step.

    `Info.features` has those of a stored dataset. `tensor`, `image` and the like make new ones for `write`.

    Attributes:
        kind: TFDS's class, such as "Image".
        path: The names that lead to it from the top of an example.
        lengths: The lengths of the Sequences and Datasets around it, outermost first.
        shape: The shape of one item, with None for an unknown size.
        encoding: "none", "bytes" or "zlib" for a tensor, and "file" for an image or audio file.
        step: For a Dataset, such as RLDS's steps, the features of each step as nested dicts.
        names: The names of a label's classes, if it has any.
        details: What else features.json says of it, such as "description" or "encodingFormat".
    """

    kind: str
    path: tuple[str, ...]
    lengths: tuple[int | None, ...]
    dtype: str = ""
    shape: tuple[int | None, ...] = ()
    encoding: str = "none"
    optional: bool = False
    num_classes: int | None = None
    step: Any = None
    names: tuple[str, ...] | None = field(default=None, compare=False)
    details: Mapping[str, Any] | None = field(default=None, compare=False)
    # For each of `lengths`: whether it is a "Sequence" or a "Dataset", and the key of that.
    _containers: tuple[tuple[str, str], ...] | None = field(default=None, compare=False)

    @fetched_once
    def key(self) -> str:
        """Its path, joined by "/"."""
        return "/".join(self.path)

    def __repr__(self) -> str:
        if self.step is not None:
            return f"{self.kind}({self.step!r})"
        text = self.dtype + _shapes.spell(self.shape)
        if self.num_classes is not None:
            text += f", {self.num_classes} classes"
        if self.optional:
            text += ", optional"
        text = f"{self.kind}({text})"
        for _ in own_lengths(self, 0):
            text = f"Sequence({text})"
        return text


def is_image(feature: Feature) -> bool:
    return feature.kind in ("Image", "LabeledImage")


def is_dataset(node: Any) -> bool:
    return isinstance(node, Feature) and node.kind == "Dataset"


def detail(feature: Feature, name: str) -> Any:
    return (feature.details or {}).get(name)


def own_lengths(feature: Feature, depth: int) -> tuple[int | None, ...]:
    """Return the lengths of the Sequences between a feature and the nearest Dataset around it.

    A feature that was not read from features.json is taken to lie in `depth` outer containers.
    """
    if feature._containers is not None:
        depth = 0
        for level, (kind, _) in enumerate(feature._containers):
            if kind == "Dataset":
                depth = level + 1
    return feature.lengths[depth:]


def leaves(node: Any) -> Iterator[Feature]:
    """Yield the features that hold values, including those of steps."""
    if isinstance(node, dict):
        for child in node.values():
            yield from leaves(child)
    elif is_dataset(node):
        yield from leaves(node.step)
    else:
        yield node


def outermost(node: Any) -> Iterator[Feature]:
    """Yield the features in nested dicts, without looking inside a Dataset."""
    if isinstance(node, dict):
        for child in node.values():
            yield from outermost(child)
    else:
        yield node


def as_paths(paths: Iterable[str]) -> list[str]:
    """Return a caller's paths as a list. One path may be given alone."""
    return [paths] if isinstance(paths, str) else list(paths)


def select(features: Any, paths: Iterable[str] | None) -> Any:
    """Return the features at some paths or under them, or all for None. Refuse any that cannot be read."""
    if paths is not None:
        paths = as_paths(paths)
        _require_paths(features, paths)
        features = _pruned(features, paths)
    for leaf in leaves(features):
        if leaf.encoding == UNKNOWN:
            raise UnsupportedError(
                f"{leaf.key!r} has an unknown class, dtype or encoding, {leaf.kind}; "
                f"tfds.open reads the other features if it is given their paths, and {STILL_WORKS}"
            )
    return features


def _is_under(key: str, path: str) -> bool:
    return key == path or key.startswith(path + "/")


def _require_paths(features: Any, paths: list[str]) -> None:
    keys = [leaf.key for leaf in leaves(features)]
    remedy = Remedy("features", purpose=f"with some of {', '.join(keys)}")
    if not paths:
        raise UsageError("no feature was chosen", remedies=[remedy])
    for path in paths:
        if not isinstance(path, str):
            raise TypeError(f"a feature's path is a str, such as 'steps/action', not {path!r}")
        if not any(_is_under(key, path) for key in keys):
            raise UsageError(f"it has no feature {path!r}", remedies=[remedy])


def _pruned(node: Any, paths: list[str]) -> Any:
    """Return what a node has at or under the paths, or None if that is nothing."""
    if isinstance(node, dict):
        children = {name: _pruned(child, paths) for name, child in node.items()}
        return {name: child for name, child in children.items() if child is not None} or None
    if is_dataset(node):
        step = _pruned(node.step, paths)
        return None if step is None else replace(node, step=step)
    return node if any(_is_under(node.key, path) for path in paths) else None
