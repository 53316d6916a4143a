"""Tell one version of the kernel's sources from another. The build runs this file by itself."""

import os
import zlib


def fingerprint(folder: str | os.PathLike[str]) -> int:
    checksum = 0
    for name in sorted(os.listdir(folder)):
        if name.endswith((".pyx", ".pxi")):
            with open(os.path.join(folder, name), "rb") as source:
                checksum = zlib.crc32(source.read(), checksum)
    return checksum
