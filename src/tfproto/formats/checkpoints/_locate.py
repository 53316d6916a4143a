"""Find the checkpoint that a path points at."""

from __future__ import annotations

import re

from google.protobuf import text_format

from tfproto._facade import _message_files
from tfproto._io import _files, _paths, _streams
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, without_secrets
from tfproto.formats._shared._layout import DATA_SUFFIX, INDEX, MODEL_FILES, STATE, VARIABLES
from tfproto.formats._shared._recognise import is_table
from tfproto.formats.checkpoints._bundle import index_path
from tfproto.pb.tensorflow import CheckpointState

V1_SHARD = re.compile(r"-(?:\d{5}|\?{5})-of-(\d{5})$")


def latest(directory: _files.Path) -> str | None:
    """Return the prefix of a folder's current checkpoint, or None if it has no checkpoint.

    That is the one which the state file `checkpoint` names, or without such a file the only one there.

        >>> from tfproto.formats import checkpoints
        >>> prefix = checkpoints.save("memory://demo/training/ckpt-3", {"step": 3})
        >>> checkpoints.latest("memory://demo/training")
        'memory://demo/training/ckpt-3'

    Args:
        directory: A path or URL.

    Raises:
        FileNotFoundError: The state file names a checkpoint that is gone.
        ValueError: There are several, and no state file.
    """
    folder = _paths.of(directory)
    state = _paths.join(folder, STATE)
    if _is_state(state):
        return _from_state(state)
    files = [_paths.join(folder, name) for name in _paths.names(folder) if not name.startswith(".")]
    return _only(folder, _prefixes_among(files))


def locate(path: str) -> str:
    """Return a V2 prefix, a V1 file, or a pattern of the form PREFIX-?????-of-00004 for V1 shards."""
    name = _paths.name(path)
    if name.endswith(INDEX) and _paths.is_file(path):
        return _prefix_of(path)
    if is_bundle(path):
        return path
    if name in MODEL_FILES and _paths.exists(path):
        return locate(_paths.parent(path) or ".")
    # What a folder would hold is tried first, because a web server may not answer for the folder itself.
    if is_bundle(variables := _paths.join(path, VARIABLES)):
        return variables
    if _is_state(_paths.join(path, STATE)) or _paths.is_folder(path):
        found = latest(path)
    elif name == STATE and _is_state(path):
        found = _from_state(path)
    elif name.endswith(".meta") and not is_table(path):
        found = _by_prefix(_paths.with_name(path, name.removesuffix(".meta")))
    elif V1_SHARD.search(name) or _paths.is_file(path):
        found = _prefix_of(path)
    else:
        found = _only(path, _prefixes_among(_paths.matches(path))) or _by_prefix(path)
    if found is None:
        raise _files.not_found(path, "No checkpoint")
    return found


def is_bundle(prefix: str) -> bool:
    return _paths.is_file(index_path(prefix))


def v1_files(location: str) -> list[str]:
    """Return every file that a V1 checkpoint should have, there or not."""
    name = _paths.name(location)
    match = V1_SHARD.search(name)
    if not match or not int(match[1]):
        return [location]
    stem = name[: match.start()]
    return [_paths.with_name(location, f"{stem}-{n:05d}-of-{match[1]}") for n in range(int(match[1]))]


def _is_state(path: str) -> bool:
    return _paths.is_file(path) and not is_table(path)


def _prefixes_among(files: list[str]) -> set[str]:
    """Other tools keep `.index` files too. A checkpoint's is a table or, if it is damaged, has data beside it."""
    names = {file: _paths.name(file) for file in files}
    indexes = {DATA_SUFFIX.sub(INDEX, name) for name in names.values() if DATA_SUFFIX.search(name)}
    return {
        _prefix_of(file)
        for file, name in names.items()
        if name in indexes or (not DATA_SUFFIX.search(name) and is_table(file))
    }


def _prefix_of(file: str) -> str:
    name = _paths.name(file)
    if name.endswith(INDEX):
        return _paths.with_name(file, name.removesuffix(INDEX))
    if not DATA_SUFFIX.search(name):
        return _paths.with_name(file, V1_SHARD.sub(r"-?????-of-\1", name))
    prefix = _paths.with_name(file, DATA_SUFFIX.sub("", name))
    if not is_bundle(prefix):
        raise _files.not_found(index_path(prefix), "The checkpoint has no index")
    return prefix


def _by_prefix(prefix: str) -> str | None:
    """Find a checkpoint by the exact name that it was saved under."""
    if is_bundle(prefix) or _paths.is_file(prefix):
        return prefix
    stem = V1_SHARD.sub("", _paths.name(prefix))
    own = (
        name
        for name in _paths.names(_paths.parent(prefix))
        if name.startswith(stem) and (V1_SHARD.match(name, len(stem)) or DATA_SUFFIX.match(name, len(stem)))
    )
    found = {_prefix_of(_paths.with_name(prefix, name)) for name in own}
    if not found and V1_SHARD.search(_paths.name(prefix)) and _paths.is_file(v1_files(prefix)[0]):
        return prefix  # The server has no listings.
    return prefix if prefix in found else _only(prefix, found)


def _from_state(state: str) -> str:
    with _streams.reading(state) as file:
        data = _streams.read_whole(file, MAX_SIZE)
        _message_files.refuse_lfs_pointer(data)
        try:  # TensorFlow merges, so a field that is given twice takes its last value.
            parsed = text_format.Merge(
                _message_files.decode_text(data), CheckpointState(), allow_unknown_field=True
            )
        except (text_format.ParseError, ValueError, RecursionError) as error:
            raise DecodeError(f"not a valid state file: {str(error)[:400]}") from None
    named = parsed.model_checkpoint_path
    if not named:
        raise DecodeError("the state file names no checkpoint", path=state)
    for candidate in _paths.meanings(named, _paths.parent(state)):
        if found := _by_prefix(candidate):
            return found
    raise _files.not_found(named, f"The checkpoint that {state} names is not in its folder")


def _only(where: str, prefixes: set[str]) -> str | None:
    if len(prefixes) > 1:
        listed = ", ".join(sorted(map(_paths.name, prefixes)))
        problem = "has several checkpoints and no state file to choose by"
        raise ValueError(f"{without_secrets(where)} {problem}; open one of: {listed}")
    return prefixes.pop() if prefixes else None
