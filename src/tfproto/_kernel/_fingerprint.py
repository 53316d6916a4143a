"""Which sources are compiled, and how one version of them is told from another.

The build runs this file by itself, so it imports nothing of tfproto's.
"""

import os
import zlib

PACKAGES = ("_codec", "_facade", "_wire", "formats/checkpoints/_storage")
"""The folders, under tfproto, in which each `.py` file that has a `.pxd` file beside it is compiled."""


def sources(folder: str | os.PathLike[str]) -> list[str]:
    """Return the names of the files in a folder that Cython reads."""
    names = []
    for name in sorted(os.listdir(folder)):
        if name.endswith((".pyx", ".pxi")):
            names.append(name)
        elif name.endswith(".pxd"):
            names += [name, name.removesuffix(".pxd") + ".py"]
    return names


def fingerprint(folder: str | os.PathLike[str]) -> int:
    checksum = 0
    for name in sources(folder):
        with open(os.path.join(folder, name), "rb") as source:
            checksum = zlib.crc32(source.read(), checksum)
    return checksum


def compiled_folder(package: str | os.PathLike[str]) -> str:
    """Return where a package's compiled modules are. After an edit of their sources, it is a new, empty place."""
    return os.path.join(package, "_compiled", f"{fingerprint(package):08x}")
