"""Find the checkpoint that a path points at."""

from __future__ import annotations

import ntpath
import os
import re
from contextlib import closing

from tfproto._facade import _message_files
from tfproto._io import _files, _paths
from tfproto.errors import DecodeError
from tfproto.formats._shared._layout import MODEL_FILES, VARIABLES
from tfproto.formats.checkpoints import _table
from tfproto.formats.checkpoints._bundle import DATA_SUFFIX, INDEX
from tfproto.pb.tensorflow import CheckpointState

STATE = "checkpoint"
V1_SHARD = re.compile(r"-(?:\d{5}|\?{5})-of-(\d{5})$")


def latest(directory: _files.Path) -> str | None:
    """Return the prefix of a folder's current checkpoint, or None if it has no checkpoint.

    That is the one which the state file `checkpoint` names, or without such a file the only one there.

    Raises:
        FileNotFoundError: The state file names a checkpoint that is gone.
        ValueError: There are several, and no state file.
    """
    folder = os.fspath(directory)
    state = os.path.join(folder, STATE)
    if _paths.is_file(state) and not is_table(state):
        return _from_state(state)
    return _only(folder, all_in(folder))


def all_in(folder: str) -> set[str]:
    """Return the prefix of every checkpoint in a folder."""
    paths = (os.path.join(folder, name) for name in _paths.names(folder) if not name.startswith("."))
    return {_prefix_of(path) for path in paths if _is_checkpoint_file(path)}


def locate(path: str) -> str:
    """Return a V2 prefix, a V1 file, or a pattern of the form PREFIX-?????-of-00004 for V1 shards."""
    if is_bundle(path):
        return path
    folder, name = os.path.split(path)
    if name in MODEL_FILES and _paths.exists(path):
        return locate(folder or ".")
    if _paths.is_folder(path):
        variables = os.path.join(path, VARIABLES)
        found = variables if is_bundle(variables) else latest(path)
    elif name == STATE and _paths.is_file(path) and not is_table(path):
        found = _from_state(path)
    elif name.endswith(".meta") and not is_table(path):
        found = _by_prefix(path.removesuffix(".meta"))
    elif _paths.is_file(path) or V1_SHARD.search(name):
        found = _prefix_of(path)
    else:
        matched = {_prefix_of(match) for match in _paths.matches(path) if _is_checkpoint_file(match)}
        found = _only(path, matched) or _by_prefix(path)
    if found is None:
        raise _files.not_found(path, "No checkpoint")
    return found


def is_bundle(prefix: str) -> bool:
    return _paths.is_file(prefix + INDEX)


def v1_files(location: str) -> list[str]:
    """Return every file that a V1 checkpoint should have, there or not."""
    if match := V1_SHARD.search(location):
        return [f"{location[: match.start()]}-{n:05d}-of-{match[1]}" for n in range(int(match[1]))] or [
            location
        ]
    return [location]


def is_table(path: str) -> bool:
    if not _paths.is_file(path):
        return False
    with closing(_files.RandomFile(path)) as file:
        size = len(_table.MAGIC)
        return file.size >= size and file.read(file.size - size, size) == _table.MAGIC


def _is_checkpoint_file(path: str) -> bool:
    return path.endswith(INDEX) or is_table(path)


def _prefix_of(file: str) -> str:
    if not (file.endswith(INDEX) or DATA_SUFFIX.search(file)):
        return V1_SHARD.sub(r"-?????-of-\1", file)
    prefix = file.removesuffix(INDEX) if file.endswith(INDEX) else DATA_SUFFIX.sub("", file)
    if not is_bundle(prefix):
        raise _files.not_found(prefix + INDEX, "The checkpoint has no index")
    return prefix


def _by_prefix(prefix: str) -> str | None:
    """Find a checkpoint by the exact name that it was saved under."""
    if is_bundle(prefix) or _paths.is_file(prefix):
        return prefix
    folder, stem = os.path.split(prefix)
    stem = V1_SHARD.sub("", stem)
    own = (
        name
        for name in _paths.names(folder)
        if name.startswith(stem) and (V1_SHARD.match(name, len(stem)) or DATA_SUFFIX.match(name, len(stem)))
    )
    found = {_prefix_of(os.path.join(folder, name)) for name in own}
    return prefix if prefix in found else _only(prefix, found)


def _from_state(state: str) -> str:
    named = _message_files.load(
        state, CheckpointState, format="text", ignore_unknown=True
    ).model_checkpoint_path
    if not named:
        raise DecodeError("the state file names no checkpoint", path=state)
    folder = os.path.dirname(state)
    # An absolute path goes stale when its folder is moved, and leads to the wrong files when it is copied.
    # ntpath splits at both kinds of slash.
    beside = os.path.join(folder, ntpath.basename(named))
    if _files.is_url(named) or (ntpath.isabs(named) or named.startswith("/")):
        # A file's contents never make us contact a server, or leave the one that we were sent to.
        candidates = [beside] if _files.is_url(named) or _files.is_url(folder) else [beside, named]
    else:
        candidates = [os.path.join(folder, named), beside]
    for candidate in candidates:
        if found := _by_prefix(candidate):
            return found
    raise _files.not_found(named, f"The checkpoint that {state} names is not in its folder")


def _only(where: str, prefixes: set[str]) -> str | None:
    if len(prefixes) > 1:
        listed = ", ".join(sorted(map(os.path.basename, prefixes)))
        raise ValueError(
            f"{where} has several checkpoints and no state file to choose by; open one of: {listed}"
        )
    return prefixes.pop() if prefixes else None
