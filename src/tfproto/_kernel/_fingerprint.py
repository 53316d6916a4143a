"""Tell one version of the kernel's sources from another. The build runs this file by itself."""

import zlib
from pathlib import Path


def fingerprint(folder: Path) -> int:
    sources = [*folder.glob("*.pyx"), *sorted(folder.glob("*.pxi"))]
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))
