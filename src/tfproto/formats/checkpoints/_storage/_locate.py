"""Find the checkpoint that a path points at."""

from __future__ import annotations

import ntpath
import re
from contextlib import closing

from tfproto._facade import _message_files, _text
from tfproto._io import _files
from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, UnsupportedError, UsageError, located
from tfproto.formats._finding import _layout, _listing, _patterns
from tfproto.formats._finding._found import Found
from tfproto.formats._finding._layout import (
    DATA_SUFFIX,
    INDEX,
    MODEL_FILES,
    STATE,
    V1_SHARD,
    VARIABLES,
    graph_file,
)
from tfproto.formats._finding._listing import File, Listing
from tfproto.formats._recordio import _other_formats
from tfproto.formats.checkpoints._storage._v2_reader import index_path, shards_at
from tfproto.pb.tensorflow import CheckpointState

KIND = "checkpoint"
_SHARD = re.compile(f"{V1_SHARD.pattern}|{DATA_SUFFIX.pattern}")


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
        UsageError: There are several, and no state file.
    """
    found = _latest_in(Location(directory))
    return found.text if found else None


def _latest_in(folder: Location) -> Location | None:
    if found := from_state(folder / STATE):
        return found
    listing = Listing(folder)
    if found := _only(folder, _prefixes_in(listing)):
        return found
    # A manager of Orbax's keeps a folder for each step.
    for each in (listing, *(step for name, step in listing.folders.items() if name[-1].isdigit())):
        if other := _other_formats.of_folder(each.files):
            raise UnsupportedError(f"this is {other}, not one of TensorFlow's", path=each.folder)
    return None


def locate(path: Location) -> Location:
    """Return a V2 prefix, a V1 file, or a pattern of the form PREFIX-?????-of-00004 for V1 shards."""
    refusal = None
    # What a folder would hold is tried before the folder itself, for which a web server may not answer.
    for guess in (_as_bundle, _as_model, _as_training_folder, _as_what_it_is):
        try:
            if found := guess(path):
                return found
        except PermissionError as error:  # A server that hides its listings refuses what it does not have.
            refusal = error
    raise refusal or path.not_found("No checkpoint")


def prefix_to_write(target: Location) -> Location:
    prefix = target.with_name(target.name.removesuffix(INDEX))
    if "-?????-of-" in prefix.name:
        reason = "this is a pattern of V1 shards, which cannot be replaced as one; save to a new prefix"
        raise UsageError(reason, path=target)
    if not prefix.name:
        raise UsageError("a prefix needs a name after the folder, as in 'folder/model'", path=target)
    return prefix


def _as_bundle(path: Location) -> Location | None:
    if path.name.endswith(INDEX) and path.is_file():
        return _prefix_of(path)
    return path if is_bundle(path) else None


def _as_model(path: Location) -> Location | None:
    if path.name in MODEL_FILES and path.exists():
        return locate(path.parent)
    variables = path / VARIABLES
    return variables if is_bundle(variables) else None


def _as_training_folder(path: Location) -> Location | None:
    return from_state(path / STATE)


def _as_what_it_is(path: Location) -> Location | None:
    """Go by what is at the path: a folder, a state file, a .meta file, one of a checkpoint's files, or nothing."""
    name = path.name
    if "-?????-of-" in name and V1_SHARD.search(name):
        return path
    stat = path.stat()
    if stat and stat.kind == "folder":
        if prefix := _latest_in(path):
            return prefix
        return _by_prefix(path / VARIABLES) if graph_file(path) else None
    if name == STATE and (prefix := from_state(path)):
        return prefix
    if name.endswith(".meta") and not (stat and is_table(_listing.named_file(path))):
        return _by_prefix(path.with_name(name.removesuffix(".meta")))
    if V1_SHARD.search(name) or (stat and stat.kind == "file"):
        return _prefix_of(path)
    listings = _listing.of_matches(_patterns.matches(path))
    return _only(path, {prefix for each in listings for prefix in _prefixes_in(each)}) or _by_prefix(path)


def is_bundle(prefix: Location) -> bool:
    try:
        return index_path(prefix).is_file()
    except PermissionError:  # A signed URL of a V1 file is good for that file alone.
        if v1_files(prefix)[0].is_file():
            return False
        raise


def v1_files(location: Location) -> list[Location]:
    """Return every file that a V1 checkpoint should have, there or not."""
    name = location.name
    match = V1_SHARD.search(name)
    if not match or not int(match[1]):
        return [location]
    stem = name[: match.start()]
    return [location.with_name(f"{stem}-{n:05d}-of-{match[1]}") for n in range(int(match[1]))]


def claim(file: File) -> Found | None:
    """Claim the checkpoint of a table, or of a data file that has an index."""
    if DATA_SUFFIX.search(file.name):
        return claim_all(file) if _layout.has_index(file.name, file.listing.files) else None
    return claim_all(file) if is_table(file) else None


def claim_all(file: File) -> Found:
    prefix = prefix_name(file.name)
    members = file.listing.grouped(prefix_name)[prefix]
    return file.claim(KIND, None, members, file.place.with_name(prefix))


def is_table(file: File) -> bool:
    """Tell whether a file ends as a V2 checkpoint's index and a V1 checkpoint do."""
    return not _listing.is_text(file.head) and file.tail.endswith(_layout.TABLE_MAGIC)


def prefix_name(name: str) -> str:
    """Return the name under which a file and the others of its checkpoint are opened."""
    if name.endswith(INDEX) or DATA_SUFFIX.search(name):
        return DATA_SUFFIX.sub(INDEX, name).removesuffix(INDEX)
    return V1_SHARD.sub(r"-?????-of-\1", name)


def _prefixes_in(listing: Listing) -> set[Location]:
    def claim_visible(file: File) -> Found | None:
        return claim(file) if file.place.is_file() and not file.name.startswith(".") else None

    return {Location(found.path) for found in listing.claims([claim_visible])}


def _prefix_of(file: Location) -> Location:
    prefix = file.with_name(prefix_name(file.name))
    if DATA_SUFFIX.search(file.name) and not is_bundle(prefix):
        raise index_path(prefix).not_found("The checkpoint has no index")
    return prefix


def _by_prefix(prefix: Location) -> Location | None:
    """Find a checkpoint by the exact name that it was saved under."""
    v1_file = v1_files(prefix)[0] if "?????" in prefix.name else prefix
    if is_bundle(prefix) or v1_file.is_file():
        return prefix
    shards = shards_at(prefix.with_name(V1_SHARD.sub("", prefix.name)), _SHARD)
    prefixes = {_prefix_of(shard) for shard in shards}
    return prefix if prefix in prefixes else _only(prefix, prefixes)


def from_state(state: Location) -> Location | None:
    """Return the checkpoint that a state file names, or None if there is no state file at that path."""
    if not state.is_file():
        return None
    with located(state), closing(_files.RandomFile(state)) as file:
        tail = min(file.size, len(_layout.TABLE_MAGIC))
        if file.read(file.size - tail, tail) == _layout.TABLE_MAGIC:
            return None  # A V1 checkpoint has the name.
        if file.size > MAX_SIZE:
            raise DecodeError(f"not a valid state file: it has {file.size:,} bytes")
        data = file.read(0, file.size)
        _message_files.refuse_placeholder(data)
        data = _message_files.with_line_feeds(data)
        try:  # TensorFlow merges, so a field that is given twice takes its last value.
            parsed = _text.parsing().parse(CheckpointState, data, "text", ignore_unknown=True, last_wins=True)
        except DecodeError as error:
            raise DecodeError(f"not a valid state file: {error.reason}") from None
    named = parsed.model_checkpoint_path
    if not named:
        raise DecodeError("the state file names no checkpoint", path=state)
    for candidate in _places_named(named, state.parent):
        if found := _by_prefix(candidate):
            return found
    raise Location(named).not_found(f"The checkpoint that {state} names is not in its folder")


def _places_named(text: str, folder: Location) -> list[Location]:
    """Return where a path that was written in a folder's state file may lead, likeliest first.

    An absolute path goes stale when its folder is moved, and leads to the wrong files when it is copied. So
    unless it is still inside the folder, its ending is tried there first. It never leads to another server.
    """
    written = Location(text)
    steps = re.split(r"[/\\]", written.bare)
    is_absolute = written.protocol or ntpath.isabs(text) or text.startswith("/")
    if not is_absolute:
        return [folder / text, folder / steps[-1]]
    if written.is_remote == folder.is_remote and (relative := _path_within(folder, written)) is not None:
        return [folder / relative]
    places = [folder / ending for ending in _endings(steps, folder)]
    if not (written.is_remote or folder.is_remote):
        places.append(written)
    return places


def _path_within(folder: Location, path: Location) -> str | None:
    """Return the way from a folder to a path that lies under it, perhaps by way of a link."""
    real_folder = folder.resolved().bare.rstrip("/")
    above = path
    while above.parent != above:
        above = above.parent
        if above.resolved().bare == real_folder:
            return path.relative_to(above)
    return None


def _endings(steps: list[str], folder: Location) -> list[str]:
    """Return the endings of a path: first those that follow the folder's own name, and otherwise the shortest."""
    folder_name = re.split(r"[/\\]", folder.resolved().bare.rstrip("/"))[-1]
    after_folder_name, others = [], []
    for start in reversed(range(1, len(steps))):
        if ".." in steps[start:]:
            break
        ending = "/".join(steps[start:])
        if steps[start - 1] == folder_name:
            after_folder_name.append(ending)
        else:
            others.append(ending)
    return after_folder_name + others


def _only(where: Location, prefixes: set[Location]) -> Location | None:
    if len(prefixes) > 1:
        listed = ", ".join(sorted(prefix.name for prefix in prefixes))
        problem = "it has several checkpoints and no state file to choose by"
        raise UsageError(f"{problem}; open one of: {listed}", path=where)
    return prefixes.pop() if prefixes else None
