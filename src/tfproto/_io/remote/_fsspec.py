"""Whatever fsspec reaches: object stores, web servers, HDFS, FTP and the rest."""

from __future__ import annotations

import errno
import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, BinaryIO
from urllib.parse import unquote

from tfproto._io import _storage, _urls
from tfproto._io._location import Location
from tfproto._io._storage import AZURE, GCS, HDFS, OBJECT_STORES, S3, UNTOLD, Stat
from tfproto._io.remote import _downloads, _http, _requests
from tfproto._io.remote._requests import ask, failures, is_http, request
from tfproto.errors import UnsupportedError

_RENAMING = {*HDFS, "sftp", "ssh", "ftp", "smb"}
_BUFFER = 1 << 16


def _store(url: Location) -> str:
    """Return the scheme behind any cache."""
    return url.protocol.rpartition("::")[2]


def _unquoted(link: str) -> str:
    """Return the name in a link as a pattern would spell it. What has a meaning in a URL stays quoted."""
    return unquote(re.sub("%(?=25|3[Ff]|23|2[FfBb])", "%25", link))


class _Upload(io.RawIOBase):
    """Closing it completes the upload, unless it `is_held`. Nothing else does."""

    def __init__(self, url: Location, name: Location, *, is_held: bool) -> None:
        self.is_held, self._name, self._process = is_held, name, os.getpid()
        self._file: Any = None
        if is_http(url):
            raise OSError(errno.EROFS, "Files cannot be written over HTTP", str(name))
        with request(url, name) as (system, inner):
            self._file = system.open(inner, "wb")
        self._file._unclosable = is_held  # Or fsspec would complete the upload when it collects the file.

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with failures(self._name):
            self._file.write(bytes(data))
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            if not self.is_held:
                self.complete()

    def complete(self) -> None:
        if self._file is not None:
            with failures(self._name):
                self._file._unclosable = False
                self._file.close()
            self._file = None

    def abort(self) -> None:
        file, self._file = self._file, None
        super().close()
        if file is not None and self._process == os.getpid():
            with suppress(Exception):  # It would hide the failure that led here.
                getattr(file, "discard", file.close)()
        with suppress(AttributeError):
            file.closed = True


class RemoteStorage:
    def stat(self, path: Location) -> Stat | None:
        try:
            info = _downloads.info(path)
        except FileNotFoundError:
            return None
        # To HTTP, a folder is a page of links.
        is_page = info.get("mimetype") == "text/html" and self.entries(path)
        return Stat("folder", 0) if is_page else _requests.as_stat(info)

    def entries(self, folder: Location, *, only_names: bool = False) -> list[tuple[str, Stat | None]]:
        parts = _urls.parts_of(folder.text)
        if parts and is_http(folder):  # Links are relative to the folder, and would be joined to its query.
            folder = Location(parts._replace(tail="").at(parts.path))
        try:
            top, listed = ask(folder, lambda system, inner: (inner.strip("/"), system.ls(inner, detail=True)))
        except (FileNotFoundError, NotADirectoryError):
            return []
        found: set[tuple[str, Stat | None]] = set()
        start, is_page = top + "/" if top else "", is_http(folder)
        for entry in listed:
            path = entry["name"].strip("/")
            name = path[len(start) :]
            is_link_elsewhere = is_page and re.search(r"[?#]|^\.\.?$", name)
            # Consoles mark a folder with an empty object of its own name, and Hadoop adds a suffix to that.
            is_marker = not name or name.endswith("_$folder$")
            if path.startswith(start) and "/" not in name and not (is_link_elsewhere or is_marker):
                found.add((_unquoted(name) if is_page else name, _requests.as_stat(entry)))
        return list(found)

    def open(self, path: Location, known: Stat | None = None, *, pinned: bool = True) -> _storage.Handle:
        file = _downloads.RangedFile(path, known, pinned)
        if file.stat.size == UNTOLD:
            raise UnsupportedError(_http.NO_SIZE, path=path)
        return file

    def stream(self, path: Location) -> BinaryIO:
        return io.BufferedReader(_storage.Stream(_downloads.Download(path), path), _BUFFER)

    def in_place(self, path: Location) -> AbstractContextManager[BinaryIO] | None:
        return self._uploading(path) if path.protocol in OBJECT_STORES else None

    @contextmanager
    def _uploading(self, path: Location) -> Iterator[BinaryIO]:
        upload = _Upload(path, path, is_held=True)
        try:
            file = io.BufferedWriter(upload, _BUFFER)
            yield file
            file.close()
            upload.complete()
        finally:
            upload.abort()

    def create(self, path: Location, like: Location | None = None, *, one_of_many: bool = False) -> BinaryIO:
        return io.BufferedWriter(_Upload(path, like or path, is_held=False), _BUFFER)

    def replace(self, source: Location, target: Location) -> None:
        if _store(target) not in _RENAMING:
            self._copy(source, target)
            with suppress(OSError):  # The target is in place, so a draft that stays behind is no failure.
                self.remove(source, for_good=True)
            return
        with request(source, target) as (system, old), request(target) as (_, new):
            if _store(target) == "webhdfs":
                system._call("RENAME", "put", old, destination=new, renameoptions="OVERWRITE")
            else:
                system.mv(old, new)
        if _store(target) in HDFS and self.stat(source):  # It answers `false`, which its clients pass over.
            raise OSError(errno.EIO, "The server did not rename the new file onto", str(target))

    def duplicate(self, source: Location, target: Location, draft: Location) -> None:
        if _store(target) not in OBJECT_STORES:
            self.remove(target)  # A copy would write through a link.
        self._copy(source, target)

    def _copy(self, source: Location, target: Location) -> None:
        # Azure may answer that a copy is pending, and adlfs does not wait for it.
        if _store(target) not in {*AZURE, *_RENAMING}:
            with request(source, target) as (system, old), request(target) as (_, new):
                try:
                    system.cp_file(old, new)  # copy() and mv() would read brackets in a name as a pattern.
                    return
                except NotImplementedError:
                    pass
                except BaseException:
                    if target.protocol in S3:
                        _abort_copy(system, new)
                    raise
        with self.stream(source) as original, self._uploading(target) as copy:
            shutil.copyfileobj(original, copy)

    def remove(self, path: Location, *, for_good: bool = False) -> None:
        if for_good and path.protocol in {*S3, *GCS}:
            with suppress(OSError), request(path) as (system, inner):  # This takes a permission of its own.
                (bucket, key, _), info = system.split_path(inner), system.info(inner)
                if generation := info.get("generation"):
                    system.call("DELETE", "b/{}/o/{}", bucket, key, generation=generation)
                    return
                if version := info.get("VersionId"):
                    system.call_s3("delete_object", Bucket=bucket, Key=key, VersionId=version)
                    return
        try:
            with request(path) as (system, inner):
                system.rm_file(inner)
        except OSError:
            if self.stat(path):
                raise

    def has_folders(self, path: Location) -> bool:
        with request(path) as (_, inner):
            return inner.startswith("/")  # Otherwise it starts with a bucket.

    def make_folder(self, folder: Location) -> None:
        with request(folder) as (system, inner):
            system.makedirs(inner, exist_ok=True)

    def remove_empty_folder(self, folder: Location) -> None:
        if self.has_folders(folder) and not self.entries(folder):
            with request(folder) as (system, inner):
                (system.rm if _store(folder) == "webhdfs" else system.rmdir)(inner)

    def remove_folder(self, folder: Location) -> None:
        with suppress(OSError):
            for name, stat in self.entries(folder):
                if stat and stat.kind == "folder":
                    self.remove_folder(folder / name)
                else:
                    self.remove(folder / name, for_good=True)
            self.remove_empty_folder(folder)


def _abort_copy(system: Any, inner: str) -> None:
    """s3fs copies a large object in parts, and leaves them if one fails."""
    bucket, key, _ = system.split_path(inner)
    with suppress(Exception):
        for upload in system.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key).get("Uploads", ()):
            if upload["Key"] == key:
                system.abort_mpu(bucket, key, upload["UploadId"])
