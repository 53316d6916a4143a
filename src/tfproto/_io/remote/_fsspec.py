"""The back end for whatever fsspec reaches: object stores, web servers, HDFS, FTP and the rest."""

from __future__ import annotations

import errno
import io
import shutil
from contextlib import AbstractContextManager, suppress
from typing import Any, BinaryIO

from tfproto._io import _urls
from tfproto._io._address import Address
from tfproto._io._backend import Handle, Stream
from tfproto._io._storage import (
    AZURE,
    GCS,
    HDFS,
    HTTP,
    OBJECT_STORES,
    S3,
    SFTP,
    UNKNOWN_SIZE,
    Stat,
    hidden_name,
)
from tfproto._io.remote import _downloads, _uploads
from tfproto._io.remote._reader import as_stat
from tfproto._io.remote._requests import request, with_retries
from tfproto.errors import UnsupportedError

_CAN_RENAME = {*HDFS, *SFTP, "ftp", "smb"}
_BUFFER_SIZE = 1 << 16
_SAVE_LOCALLY = "save to a local folder and upload that"


class RemoteStorage:
    """`Storage` says what each method does."""

    def stat(self, path: Address) -> Stat | None:
        try:
            info = with_retries(path, _downloads.reader_for(path).info)
        except FileNotFoundError:
            return None
        if info.get("mimetype") == "text/html" and self.entries(
            path
        ):  # To HTTP, a folder is a page of links.
            return Stat("folder", 0)
        return as_stat(info)

    def entries(self, folder: Address) -> list[tuple[str, Stat | None]]:
        if folder.store in HTTP:
            folder = _listing_url(folder)
        try:
            listed = with_retries(folder, _downloads.reader_for(folder).list_folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return list({(name, as_stat(info)) for name, info in listed})

    def names(self, folder: Address, prefixes: tuple[str, ...]) -> set[str]:
        if folder.protocol in {*S3, *GCS, *AZURE} and all(prefixes):
            return _names_by_prefix(folder, prefixes)
        return {name for name, _ in self.entries(folder) if name.startswith(prefixes)}

    def open(self, path: Address, known: Stat | None = None, *, pinned: bool = True) -> Handle:
        file = _downloads.RangedFile(path, known, pinned)
        if file.stat.size == UNKNOWN_SIZE:
            raise UnsupportedError(_downloads.NO_SIZE, path=path)
        return file

    def stream(self, path: Address, *, at_once: bool = False) -> BinaryIO:
        return io.BufferedReader(Stream(_downloads.Download(path), path), _BUFFER_SIZE)

    def in_place(self, path: Address) -> AbstractContextManager[BinaryIO] | None:
        return _uploads.uploading(path) if path.protocol in OBJECT_STORES else None

    def create(self, path: Address, like: Address | None = None, *, one_of_many: bool = False) -> BinaryIO:
        return _uploads.create(path, like or path)

    def require_drafts(self, path: Address) -> None:
        if path.store == "hf":
            reason = "several files cannot be saved together on the Hub, where each step would be a commit"
            raise UnsupportedError(f"{reason}; {_SAVE_LOCALLY} with `hf upload`", path=path)
        probe = path.with_name(hidden_name(path.name, ".probe"))
        try:
            if path.store in OBJECT_STORES:
                # They check the permission to delete before they look for the object, so the probe need not exist.
                with suppress(FileNotFoundError), request(probe) as (system, inner):
                    system.rm_file(inner)
            elif path.store in {*SFTP, "ftp"} and not self._lists_hidden_file(probe):
                reason = (
                    "the server's listings hide names that start with a dot, which saving several files needs"
                )
                remedy = f"have it show them (force_dot_files=YES for vsftpd), or {_SAVE_LOCALLY}"
                raise UnsupportedError(f"{reason}; {remedy}", path=path)
        except PermissionError as error:
            reason = "Saving several files needs permission to write, read, list and delete in their folder"
            message = f"{error.strerror}. {reason}; grant those, or {_SAVE_LOCALLY}"
            raise PermissionError(errno.EACCES, message, str(path)) from None

    def _lists_hidden_file(self, probe: Address) -> bool:
        self.create(probe).close()
        try:
            return bool(self.names(probe.parent, (probe.name,)))
        finally:
            self.remove(probe)

    def replace(self, source: Address, target: Address) -> None:
        if target.store not in _CAN_RENAME:
            self._copy(source, target)
            with suppress(OSError):  # The target is in place, so a draft that stays behind is no failure.
                self.remove(source, for_good=True)
            return
        with request(source, target) as (system, old), request(target) as (_, new):
            if target.store == "webhdfs":
                system._call("RENAME", "put", old, destination=new, renameoptions="OVERWRITE")
            else:
                system.mv(old, new)
        if target.store in HDFS and self.stat(source):  # HDFS answers `false`, which its clients ignore.
            raise OSError(errno.EIO, "The server did not rename the new file onto", str(target))

    def duplicate(self, source: Address, target: Address, draft: Address) -> None:
        if target.store not in OBJECT_STORES:
            self.remove(target)  # A copy would write through a link.
        self._copy(source, target)

    def _copy(self, source: Address, target: Address) -> None:
        # Azure may answer that a copy is pending, and adlfs does not wait for it.
        may_copy_on_server = target.store not in {*AZURE, *_CAN_RENAME}
        if may_copy_on_server and _copy_on_server(source, target):
            return
        with self.stream(source) as original, _uploads.uploading(target) as copy:
            shutil.copyfileobj(original, copy)

    def remove(self, path: Address, *, for_good: bool = False) -> None:
        if for_good and path.protocol in {*S3, *GCS}:
            with suppress(OSError):  # Deleting a version takes a permission of its own.
                if _delete_version(path):
                    return
        try:
            with request(path) as (system, inner):
                system.rm_file(inner)
        except OSError:
            if self.stat(path):  # Not every store says "not found" of a missing file.
                raise

    def has_folders(self, path: Address) -> bool:
        with request(path) as (_, inner):
            return inner.startswith("/")  # Otherwise it starts with a bucket.

    def make_folder(self, folder: Address) -> None:
        with request(folder) as (system, inner):
            system.makedirs(inner, exist_ok=True)

    def remove_empty_folder(self, folder: Address) -> None:
        if self.has_folders(folder) and not self.entries(folder):
            with request(folder) as (system, inner):
                if folder.store == "webhdfs":
                    system.rm(inner)
                else:
                    system.rmdir(inner)

    def remove_folder(self, folder: Address) -> None:
        with suppress(OSError):
            for name, stat in self.entries(folder):
                if stat and stat.kind == "folder":
                    self.remove_folder(folder / name)
                else:
                    self.remove(folder / name, for_good=True)
            self.remove_empty_folder(folder)


def _listing_url(folder: Address) -> Address:
    """Return a web folder's URL with a final slash, and without a cache or the query, which is for its files."""
    options = folder.storage_options
    if folder.protocol != folder.store:  # A chain keeps each link's options under its scheme.
        options = options.get(folder.store, {})
    return Address(_urls.with_options(f"{folder.store}://{folder.bare.rstrip('/')}/", options))


def _names_by_prefix(folder: Address, prefixes: tuple[str, ...]) -> set[str]:
    """Have an object store choose the names, since it lists a large folder only a thousand names at a time."""
    names = set()
    with suppress(FileNotFoundError), request(folder) as (system, inner):
        inner = inner.rstrip("/")
        for prefix in prefixes:
            for key in system.find(inner, prefix=prefix):
                if key.startswith(f"{inner}/{prefix}"):
                    names.add(key.removeprefix(f"{inner}/").partition("/")[0])
    return names


def _copy_on_server(source: Address, target: Address) -> bool:
    """Copy a file without downloading it, or return False if the store cannot."""
    with request(source, target) as (system, old), request(target) as (_, new):
        try:
            system.cp_file(old, new)  # copy() and mv() would read brackets in a name as a pattern.
        except NotImplementedError:
            return False
        except BaseException:
            if target.protocol in S3:
                _abort_multipart_copy(system, new)
            raise
    return True


def _abort_multipart_copy(system: Any, inner: str) -> None:
    """s3fs copies a large object in parts, and leaves them behind if one fails."""
    bucket, key, _ = system.split_path(inner)
    with suppress(Exception):  # It would hide the failure that led here.
        uploads = system.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key)
        for upload in uploads.get("Uploads", ()):
            if upload["Key"] == key:
                system.abort_mpu(bucket, key, upload["UploadId"])


def _delete_version(path: Address) -> bool:
    """Delete an object's current version on GCS or S3, or return False if it has none."""
    with request(path) as (system, inner):
        bucket, key, _ = system.split_path(inner)
        info = system.info(inner)
        if generation := info.get("generation"):
            system.call("DELETE", "b/{}/o/{}", bucket, key, generation=generation)
        elif version := info.get("VersionId"):
            system.call_s3("delete_object", Bucket=bucket, Key=key, VersionId=version)
        else:
            return False
    return True
