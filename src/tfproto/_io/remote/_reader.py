"""The three requests that read from a store, as fsspec makes them. Stores that need more have a subclass."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeAlias

from tfproto._io._storage import UNKNOWN_SIZE, Stat
from tfproto.errors import UnsupportedError

Info: TypeAlias = Mapping[str, Any]
"""What fsspec says of a file: its "type", its "size", and keys of the store's own."""

# The keys of the Hub's repositories and buckets, GCS, S3 and HTTP, Azure and ZIP. Other stores have only a time.
_VERSION_KEYS = ("commit", "blob_id", "xet_hash", "generation", "ETag", "etag", "CRC")
_TIME_KEYS = ("Last-Modified", "modificationTime", "mtime", "modify", "LastModified", "created")


def as_stat(info: Info) -> Stat:
    if info.get("type") == "directory":
        return Stat("folder", 0)
    size = UNKNOWN_SIZE if info.get("size") is None else info["size"]
    for key in (*_VERSION_KEYS, *_TIME_KEYS):
        if value := info.get(key):
            text = str(value.timestamp() if isinstance(value, datetime) else value)
            return Stat("file", size, (key, text.removeprefix("W/").strip('"')))
    return Stat("file", size)


class Reader:
    """Each method takes an fsspec file system and a path on it, and may be called again after a failure."""

    def info(self, system: Any, path: str) -> Info:
        return dict(system.info(path))

    def list_folder(self, system: Any, path: str) -> list[tuple[str, Info]]:
        """Return each name in a folder, with its info. On an object store a file and a folder may share a name."""
        folder = path.strip("/")
        start = folder + "/" if folder else ""
        entries = []
        for info in system.ls(path, detail=True):
            full_name = info["name"].strip("/")
            name = full_name.removeprefix(start)
            if not full_name.startswith(start) or "/" in name:
                continue
            # Consoles mark a folder with an empty object of its own name, and Hadoop adds a suffix to that.
            if not name or name.endswith("_$folder$"):
                continue
            if info.get("type") == "link":  # SFTP lists the link's own size and time, and not its target's.
                with suppress(FileNotFoundError, PermissionError):  # Whoever reads it will get this error.
                    info = system.info(info["name"])
            entries.append((name, info))
        return entries

    def read_range(
        self, system: Any, path: str, stat: Stat, start: int, stop: int
    ) -> tuple[bytes, Stat | None]:
        """Return some bytes of the file that `stat` describes, and the stat of the version that they came from.

        That second stat is None if the response does not tell it.
        """
        return system.cat_file(path, start=start, end=stop), None


class FtpReader(Reader):
    def read_range(
        self, system: Any, path: str, stat: Stat, start: int, stop: int
    ) -> tuple[bytes, Stat | None]:
        """A server without the MLSD command, such as vsftpd, lists a link's own size. fsspec would read no further."""
        if system.info(path).get("unix.mode", "").startswith("l"):
            raise UnsupportedError(
                "the FTP server does not give a link's size; name the file that it leads to"
            )
        return super().read_range(system, path, stat, start, stop)


class WebHdfsReader(Reader):
    def read_range(
        self, system: Any, path: str, stat: Stat, start: int, stop: int
    ) -> tuple[bytes, Stat | None]:
        """fsspec does not check the data node's status, and would take its error page for the data."""
        response = system._call("OPEN", path=path, offset=start, length=stop - start, redirect=False)
        if "Location" in response.headers:
            response = system.session.get(system._apply_proxy(response.headers["Location"]))
        response.raise_for_status()
        return response.content, None
