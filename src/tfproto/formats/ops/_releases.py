"""The op lists of TensorFlow's releases.

`build_protos.py ops` writes releases.json.gz: an object with one entry for each release, oldest first. An entry's
`ops` are its differences from the entry before: each new or changed OpDef in hexadecimal, and null for one removed.
"""

from __future__ import annotations

import functools
import gzip
import json
from dataclasses import dataclass
from importlib import resources

from tfproto.errors import UsageError
from tfproto.pb.tensorflow import OpDef, OpList


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    """The patch that was run."""
    graph_version: int
    last_dtype: int
    """The highest number in its DataType, apart from the reference types."""
    ignores_unknown_attrs: bool
    ops: dict[str, bytes]
    """Serialized OpDefs, by name."""


@functools.cache
def by_release() -> dict[str, Release]:
    stored = resources.files("tfproto.formats.ops").joinpath("releases.json.gz").read_bytes()
    found = {}
    ops: dict[str, bytes] = {}
    for name, entry in json.loads(gzip.decompress(stored)).items():
        changes = {op: bytes.fromhex(signature or "") for op, signature in entry.pop("ops").items()}
        ops = {op: signature for op, signature in (ops | changes).items() if signature}
        found[name] = Release(name, ops=ops, **entry)
    return found


def find(release: str | None) -> Release:
    names = releases()
    if release is None:
        return by_release()[names[-1]]
    if not isinstance(release, str):  # As a number, 2.10 would be 2.1.
        raise TypeError(f"a release is a string such as '2.10', not {release!r}")
    name = ".".join(release.split(".")[:2])
    if name not in names:
        raise UsageError(f"there is no op list for TensorFlow {release!r}, only for {', '.join(names)}")
    return by_release()[name]


def releases() -> list[str]:
    """Return the TensorFlow releases whose op lists tfproto has, oldest first.

    Examples:
        >>> releases()[:3]
        ['1.15', '2.0', '2.1']
    """
    return list(by_release())


def registry(release: str | None = None) -> OpList:
    """Return the signatures of a release's ops, sorted by name.

    Args:
        release: One of `releases()`, by default the newest. A patch number, as in "2.4.1", is ignored.

    Raises:
        ValueError: There is no op list for that release.

    Examples:
        >>> ["DisableCopyOnRead" in [op.name for op in registry(release).op] for release in ("2.4", "2.22")]
        [False, True]
    """
    return OpList(op=[OpDef.FromString(signature) for _, signature in sorted(find(release).ops.items())])
