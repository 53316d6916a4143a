"""The one way to read a file, and to write one so that a failure leaves the old one."""

from __future__ import annotations

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from tfproto import _pool
from tfproto._io import _names, _streams
from tfproto._io._file_pool import Lease
from tfproto._io._location import Location, is_path
from tfproto._io._storage import OBJECT_STORES, Stat, abandon, abandoned_in_children, draft_name, naming
from tfproto.errors import Error, TruncatedError


def open_read(path: Location) -> BinaryIO:
    return path.storage.stream(path)


def open_write(path: Location) -> BinaryIO:
    """Open a file that others may read while it grows."""
    with making_folders(path):
        return path.storage.create(path)


@contextmanager
def making_folders(path: Location) -> Iterator[None]:
    """Make the folders that a file lacks. If the block fails, remove those of them that are still empty."""
    storage = path.storage
    folder = path.absolute().parent
    missing = []  # The innermost comes first.
    try:
        with naming(path):
            while storage.has_folders(folder) and not folder.exists() and folder != folder.parent:
                missing.append(folder)
                folder = folder.parent
            if missing:
                storage.make_folder(missing[0])
        yield
    except BaseException:
        for folder in missing:
            with suppress(OSError):
                storage.remove_empty_folder(folder)
        raise


class RandomFile:
    """A file that is read at offsets, from any thread or forked process.

    Attributes:
        run_size: How many bytes are best read at a time, when there are many to read.
        long_gap: From how many unwanted bytes on it costs less to ask again than to read through them.
        descriptor: For `preadv`, while this object lives; or -1. Whoever uses it must check what is read.
    """

    def __init__(self, path: Location, known: Stat | None = None, *, pinned: bool = True) -> None:
        self.path = path
        self._handle = path.storage.open(path, known or path.listed, pinned=pinned)
        self.stat = self._handle.stat
        self.size = self.stat.size
        self.descriptor: int = getattr(self._handle, "descriptor", -1)
        self.run_size = 1 << 24 if path.is_remote else 1 << 20
        self.long_gap = 1 << 20 if path.is_remote else 1 << 14

    def close(self) -> None:
        self._handle.close()

    def require(self, offset: int, size: int) -> None:
        """Check a claim about where data lies, before any memory is taken for it."""
        if offset + size > self.size:
            raise self._truncated(offset, size)

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        buffer = bytearray(size)
        self.read_into(buffer, offset)
        return bytes(buffer)

    def read_into(self, buffer: Any, offset: int) -> None:
        view = memoryview(buffer)
        done = 0
        while done < len(view):
            count = self._handle.read_at(view[done:], offset + done)
            if not count:
                raise self._truncated(offset, len(view))
            done += count

    def _truncated(self, offset: int, size: int) -> TruncatedError:
        reason = f"the file is cut short: it ends before byte {offset + size:,}"
        return TruncatedError(reason, path=self.path, offset=offset)


class OpenFiles:
    """Opens the files of one dataset as they are needed. It can be shared, forked and pickled.

    Args:
        example: One of the paths.
        pinned: Refuse a file that was replaced. A caller that holds its contents' checksums has no need to.
    """

    def __init__(self, example: Location, *, pinned: bool) -> None:
        self._pinned = pinned
        self._stats: dict[Location, Stat] = {}
        self._lease: Lease[RandomFile] = Lease(is_remote=example.is_remote)

    def get(self, path: Location) -> RandomFile:
        return self._lease.get(path.text, lambda: self._open(path))

    def _open(self, path: Location) -> RandomFile:
        file = RandomFile(path, self._stats.get(path), pinned=self._pinned)
        self._stats[path] = file.stat
        return file

    def close(self) -> None:
        self._lease.close()


class Draft:
    """A temporary file that takes its final name only on `commit`. A forked child cannot touch it.

    Args:
        path: The final name, or one in the same folder.
        like: The file whose permissions it gets, by default the one that it replaces.
        place: Where to keep it, by default under an unused name beside the file.
        follow_links: If the path is a link, replace the file that it leads to, and not the link.
        one_of_many: As for `Storage.create`.

    Attributes:
        path: Where it is until then.
    """

    def __init__(
        self,
        path: Location,
        like: Location | None = None,
        place: Location | None = None,
        *,
        follow_links: bool = False,
        one_of_many: bool = False,
    ) -> None:
        self._storage = path.storage
        if place is None and path.store in OBJECT_STORES:  # There a rename is a copy and a delete.
            self._storage.require_drafts(path)
        self._target = path.resolved() if follow_links else Location(path.absolute().text)
        self._owner: int | None = os.getpid()
        self.path = place or self._target.with_name(draft_name())
        self._name = path
        with naming(path):
            self.file = self._storage.create(self.path, like or path, one_of_many=one_of_many)
        abandoned_in_children.add(self.file)

    @property
    def is_ours(self) -> bool:
        """Whether it is still for this process to commit or discard."""
        return self._owner == os.getpid()

    def finish(self, *, sync: bool) -> None:
        """Close the file, and with `sync`, make it outlast a power cut."""
        with naming(self._name):
            self.file.close()
            if sync:
                self.path.sync()

    def commit(self, path: Location | None = None) -> None:
        """Put the file in place. If it replaces one, it is synced first, so that a power cut cannot cost both."""
        if self.is_ours:
            target = path or self._target
            self.finish(sync=not target.is_remote and target.exists())
            with naming(path or self._name):
                self._storage.replace(self.path, target)
            self._owner = None

    def keep(self) -> None:
        """Leave the temporary file where it is, whatever happens."""
        self._owner = None

    def discard(self) -> None:
        """Remove the temporary file. After `commit` there is none."""
        if self.is_ours:
            self._owner = None
            with suppress(OSError):  # It would hide the failure that led here.
                abandon(self.file)
            with suppress(OSError):
                self._storage.remove(self.path, for_good=True)


@contextmanager
def atomic_write(path: Location, *, follow_links: bool = True) -> Iterator[BinaryIO]:
    """Write a file so that a failure leaves what was there. A pipe or device is simply written to."""
    if not path.name:
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if opening := path.storage.in_place(path):
        with opening as file:
            abandoned_in_children.add(file)
            yield file
        return
    with making_folders(path):
        draft = Draft(path, follow_links=follow_links)
        try:
            yield draft.file
            draft.commit()
        finally:
            draft.discard()


@contextmanager
def reading(source: Any) -> Iterator[Any]:
    """Give a stream for a path, a bytes-like object or a stream, and name its file in tfproto's errors."""
    name = Location(source) if is_path(source) else _streams.name_of(source)
    try:
        if isinstance(name, Location):
            with open_read(name) as file:
                yield file
        else:
            data = None if hasattr(source, "read") else _streams.as_bytes(source)
            yield source if data is None else io.BytesIO(data)
    except Error as error:
        error.at(name)
        raise


def is_gzip_name(target: object) -> bool:
    return is_path(target) and _names.compression_of(target) == "GZIP"  # type: ignore[arg-type]


@contextmanager
def writing(target: Any, *, compress: bool = True) -> Iterator[Any]:
    """Give a stream for a stream, or for a path, which is written atomically and compressed if it ends in .gz."""
    if not is_path(target):
        yield target
        return
    with atomic_write(Location(target)) as file:
        if not (compress and is_gzip_name(target)):
            yield file
            return
        # Without a name and a time, equal contents give equal files.
        with _pool.imported("gzip").GzipFile("", "wb", 6, file, mtime=0) as compressed:
            yield compressed
