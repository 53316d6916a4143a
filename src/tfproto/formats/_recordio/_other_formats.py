"""Name the formats that tfproto does not read, and that are often mistaken for those that it does."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

_MAGIC_NUMBERS = {
    "a TFLite model": rb"....TFL3",
    "an HDF5 file": rb"\x89HDF\r\n\x1a\n",
    "a Keras model (.keras)": rb"PK\x03\x04.{26}(?:metadata\.json|config\.json|model\.weights\.h5)",
    "a zip archive": rb"PK(?:\x03\x04|\x05\x06)",
    "a tar archive": rb".{257}ustar[\x00 ]",
    "an ArrayRecord or Riegeli file": rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f",
    "a Parquet file": rb"PAR1[\x15\x19]",
    "a NumPy array": rb"\x93NUMPY",
    "an image": rb"\xff\xd8\xff[\xdb\xe0-\xef]|\x89PNG\r\n|GIF8[79]a",
    "a Python pickle": rb"\x80[\x02-\x05][\x95\x8a}\]c(]",
}
_ANY = re.compile(b"|".join(b"(%b)" % magic for magic in _MAGIC_NUMBERS.values()), re.DOTALL)
_ORBAX_FILES = ("_CHECKPOINT_METADATA", "manifest.ocdbt", "_sharding")


def of_file(head: bytes) -> str | None:
    """Name the format whose magic number a file starts with."""
    match = _ANY.match(head)
    return list(_MAGIC_NUMBERS)[match.lastindex - 1] if match and match.lastindex else None


def of_folder(names: Collection[str]) -> str | None:
    """Name the format that the names in a folder mark it as."""
    return "an Orbax checkpoint" if any(name in names for name in _ORBAX_FILES) else None


def facts(name: str) -> dict[str, Any]:
    """Return what a `Found` says of something that is in such a format."""
    return {"note": f"{name}, which is unsupported", "other_format": name}
