"""Find the checkpoint that a path points at."""

from __future__ import annotations

from contextlib import closing

from google.protobuf import text_format

from tfproto._facade import _message_files
from tfproto._io import _files, _paths
from tfproto._io._paths import AnyPath
from tfproto._wire import MAX_SIZE, too_large
from tfproto.errors import DecodeError, without_secrets
from tfproto.formats._layout import (
    DATA_SUFFIX,
    INDEX,
    MODEL_FILES,
    STATE,
    TABLE_MAGIC,
    V1_SHARD,
    VARIABLES,
)
from tfproto.formats._recognise import is_table
from tfproto.formats.checkpoints._bundle import index_path
from tfproto.pb.tensorflow import CheckpointState


def latest(directory: AnyPath) -> str | None:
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
    if found := _from_state(_paths.join(folder, STATE)):
        return found
    files = [_paths.join(folder, name) for name in _paths.names(folder) if not name.startswith(".")]
    return _only(folder, _prefixes_among(files))


def locate(path: str) -> str:
    """Return a V2 prefix, a V1 file, or a pattern of the form PREFIX-?????-of-00004 for V1 shards."""
    refusal = None
    # What a folder would hold is tried before the folder itself, for which a web server may not answer.
    for guess in (_as_bundle, _as_model, lambda path: _from_state(_paths.join(path, STATE)), _as_what_it_is):
        try:
            if found := guess(path):
                return found
        except PermissionError as error:  # A server that hides its listings refuses what it does not have.
            refusal = error
    raise refusal or _files.not_found(path, "No checkpoint")


def _as_bundle(path: str) -> str | None:
    if _paths.name(path).endswith(INDEX) and _paths.is_file(path):
        return _prefix_of(path)
    return path if is_bundle(path) else None


def _as_model(path: str) -> str | None:
    if _paths.name(path) in MODEL_FILES and _paths.exists(path):
        return locate(_paths.parent(path) or ".")
    variables = _paths.join(path, VARIABLES)
    return variables if is_bundle(variables) else None


def _as_what_it_is(path: str) -> str | None:
    name = _paths.name(path)
    if "-?????-of-" in name and V1_SHARD.search(name):
        return path
    there = _paths.storage(path).stat(path)
    if there and there.kind == "folder":
        return latest(path)
    if name == STATE and (found := _from_state(path)):
        return found
    if name.endswith(".meta") and not is_table(path):
        return _by_prefix(_paths.with_name(path, name.removesuffix(".meta")))
    if V1_SHARD.search(name) or (there and there.kind == "file"):
        return _prefix_of(path)
    return _only(path, _prefixes_among(_paths.matches(path))) or _by_prefix(path)


def is_bundle(prefix: str) -> bool:
    try:
        return _paths.is_file(index_path(prefix))
    except PermissionError:  # A signed URL of a V1 file is good for that file alone.
        if _paths.is_file(v1_files(prefix)[0]):
            return False
        raise


def v1_files(location: str) -> list[str]:
    """Return every file that a V1 checkpoint should have, there or not."""
    name = _paths.name(location)
    match = V1_SHARD.search(name)
    if not match or not int(match[1]):
        return [location]
    stem = name[: match.start()]
    return [_paths.with_name(location, f"{stem}-{n:05d}-of-{match[1]}") for n in range(int(match[1]))]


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
    if is_bundle(prefix) or _paths.is_file(v1_files(prefix)[0] if "?????" in prefix else prefix):
        return prefix
    stem = V1_SHARD.sub("", _paths.name(prefix))
    own = (
        name
        for name in _paths.names(_paths.parent(prefix))
        if name.startswith(stem) and (V1_SHARD.match(name, len(stem)) or DATA_SUFFIX.match(name, len(stem)))
    )
    found = {_prefix_of(_paths.with_name(prefix, name)) for name in own}
    return prefix if prefix in found else _only(prefix, found)


def _from_state(state: str) -> str | None:
    """Return the checkpoint that a state file names, or None if there is no state file at that path."""
    if not _paths.is_file(state):
        return None
    with closing(_files.RandomFile(state)) as file:
        if (
            file.size >= len(TABLE_MAGIC)
            and file.read(file.size - len(TABLE_MAGIC), len(TABLE_MAGIC)) == TABLE_MAGIC
        ):
            return None  # A V1 checkpoint has the name.
        if file.size > MAX_SIZE:
            raise too_large(file.size, MAX_SIZE).at(state)
        data = file.read(0, file.size)
    try:  # TensorFlow merges, so a field that is given twice takes its last value.
        _message_files.refuse_lfs_pointer(data)
        parsed = text_format.Merge(
            _message_files.decode_text(data), CheckpointState(), allow_unknown_field=True
        )
    except DecodeError as error:
        raise error.at(state) from None
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise DecodeError(f"not a valid state file: {str(error)[:400]}", path=state) from None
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
