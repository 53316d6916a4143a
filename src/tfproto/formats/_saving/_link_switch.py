"""Replace several small local files at one stroke, by way of symbolic links.

No rename changes two files. But two files can be links through one link to a folder, which one rename does change:

    folder/a  ->  scratch/current/0        scratch/current  ->  old, and then new
    folder/b  ->  scratch/current/1
"""

from __future__ import annotations

from collections.abc import Mapping

from tfproto._io import _local
from tfproto._io._location import Location
from tfproto.formats._saving._commit import Save


def replace_together(save: Save, folder: Location, contents: Mapping[str, bytes], scratch: Location) -> bool:
    """Give some files of a folder new contents. Return False, with nothing done, where there are no links.

    Args:
        save: The save that this is a step of.
        folder: The files' folder.
        contents: The new bytes of each file, by its name. The files must exist.
        scratch: An unused path within `folder`.
    """
    if folder.is_remote:
        return False
    storage = folder.storage
    current = scratch / "current"
    storage.make_folder(scratch)
    try:
        _local.symlink("old", current)
    except OSError:  # Each file system that has no links says so with an error of its own. rclone gives EIO.
        storage.remove_folder(scratch)
        return False

    new_contents = {folder / name: data for name, data in contents.items()}
    _write_copies(scratch / "old", {path: _read(path) for path in new_contents})
    _write_copies(scratch / "new", new_contents)
    scratch.sync()

    # Each file becomes a link to the copy of its old bytes.
    for number, path in enumerate(new_contents):
        _replace_by_link(path, f"{current.relative_to(folder)}/{number}", scratch)
    folder.sync()

    # This one rename changes them all.
    _replace_by_link(current, "new", scratch)
    scratch.sync()

    # Each becomes a plain file again.
    for path, data in new_contents.items():
        save.put(path, data)
    folder.sync()
    storage.remove_folder(scratch)
    return True


def _read(path: Location) -> bytes:
    with path.storage.stream(path) as file:
        return file.read()


def _write_copies(folder: Location, contents: Mapping[Location, bytes]) -> None:
    """Write numbered files into a new folder, each with the permissions of the file that it stands for."""
    folder.storage.make_folder(folder)
    for number, (original, data) in enumerate(contents.items()):
        copy = folder / str(number)
        with folder.storage.create(copy, like=original) as file:
            file.write(data)
        copy.sync()
    folder.sync()


def _replace_by_link(path: Location, target: str, scratch: Location) -> None:
    link = scratch / "link"
    _local.symlink(target, link)
    path.storage.replace(link, path)
