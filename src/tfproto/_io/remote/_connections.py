"""Find the fsspec file system for a URL, and keep its connections alive across a fork."""

from __future__ import annotations

import os
import weakref
from typing import Any

import fsspec

from tfproto._io._address import Address
from tfproto._io._storage import AZURE, HTTP, SFTP
from tfproto._io._urls import Parts

_NONCHARACTER = "\ufdd0"  # Unicode reserves it for a program's internal use, so it is in no file's name.


def connect(url: Address) -> tuple[Any, str]:
    """Return a URL's file system and its path there.

    fsspec caches one file system for each process. So do not keep the result: it cannot be used after a fork.
    """
    assert url.url_parts
    system, path = _connect_http(url.url_parts) if url.protocol in HTTP else _connect_other(url.url_parts)
    keep_open_in_children(system)
    if url.store in SFTP and system.ftp.get_channel().closed:
        system._connect()  # fsspec would go on using the closed connection for as long as the process lives.
    if url.store in AZURE and ("?" in path or "#" in path) and system._strip_protocol(path) != path:
        # adlfs parses every path as a URL, and would read or replace the blob "a" for "a?".
        raise url.not_found("adlfs cannot reach a blob of this name; choose one without ? and #")
    # Another writer may have changed the folder since the last request.
    if url.protocol == "hf":
        system.dircache.clear()  # The Hub's `invalidate_cache` would also forget which repositories exist.
    else:
        system.invalidate_cache()
    return system, path


def _connect_http(url: Parts) -> tuple[Any, str]:
    # Without `encoded`, aiohttp would quote a signed query anew, which breaks its signature.
    system = fsspec.filesystem(url.root.removesuffix("://"), **{"encoded": True, **url.options})
    from yarl import URL

    query = url.tail.partition("#")[0].replace(" ", "%20")
    return system, str(URL(url.root + url.path)) + query


def _connect_other(url: Parts) -> tuple[Any, str]:
    # fsspec would cut an FTP or SFTP name at its question mark, and so read or replace another file.
    masked = url.at(url.path.replace("?", _NONCHARACTER))
    system, path = fsspec.url_to_fs(str(masked), **url.options)
    return system, path.replace(_NONCHARACTER, "?")


_socket_owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_inherited: list[Any] = []


def keep_open_in_children(owner: object) -> None:
    """Keep a forked child from closing the sockets of a file system or a response."""
    _socket_owners[id(owner)] = owner


def _leave_connections_open() -> None:
    """A child shares its parent's sockets and event queue. If it closed them, the parent's next request would hang."""
    for owner in list(_socket_owners.values()):
        _inherited.append(owner)
        for reference in weakref.getweakrefs(owner):
            finalizer = getattr(reference, "__callback__", None)
            if isinstance(finalizer, weakref.finalize):
                finalizer.detach()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_connections_open)
