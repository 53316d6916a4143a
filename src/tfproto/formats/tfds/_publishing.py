"""Put a dataset's files in place, so that its folder never holds a part of one, or parts of two.

A folder is a dataset only while it has dataset_info.json, which names the shards. So the shards go in first,
under names that the old version does not use, and replacing that one file switches to them.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from tfproto._io import _files
from tfproto._io._files import Draft
from tfproto._io._location import Location
from tfproto.errors import Error, ExistsError, Remedy
from tfproto.formats._finding._layout import TFDS_INFO
from tfproto.formats._saving._commit import Save
from tfproto.formats.tfds._features_json import Json, json_bytes
from tfproto.formats.tfds._info import DEFAULT_TEMPLATE, LABELS_SUFFIX, Info, shard_names


class WrittenSplit(NamedTuple):
    name: str
    drafts: list[Draft]
    lengths: list[int]
    size: int


class _Layout(NamedTuple):
    """The place of every shard under some template, and the dataset_info.json that says so."""

    shards: list[Location]
    description: bytes


def require_free(folder: Location, force: bool) -> None:
    if folder.is_file():
        raise ExistsError("it is a file, and a dataset is a folder", path=folder)
    if not force and (folder / TFDS_INFO).exists():
        remedy = Remedy("force", True, "to replace it")
        raise ExistsError("this version of the dataset exists", path=folder, remedies=[remedy])


def publish(
    save: Save,
    folder: Location,
    description: Json,
    splits: list[WrittenSplit],
    files: Mapping[str, bytes | None],
    force: bool,
) -> None:
    """Make a dataset of drafts. `files` are features.json and the labels, with None for one that must not exist."""
    with save.committing(), _files.making_folders(folder / TFDS_INFO):
        require_free(folder, force)  # Another writer may have been faster.
        old_files = _files_of_old_version(folder)
        usual = layout = _layout(folder, description, splits, DEFAULT_TEMPLATE)
        for number in count(1):
            if old_files.isdisjoint(layout.shards):
                break
            layout = _layout(folder, description, splits, f"{DEFAULT_TEMPLATE}.{number}")

        _switch(save, folder, [draft for split in splits for draft in split.drafts], layout, files)
        with suppress(OSError):  # The dataset is saved, and the rest only tidies up.
            for file in old_files - {folder / name for name in files}:
                file.remove()
            if layout is not usual:
                _rename_shards(save, folder, layout, usual)


def _layout(folder: Location, description: Json, splits: list[WrittenSplit], template: str) -> _Layout:
    shards, entries = [], []
    for split in splits:
        names = shard_names(template, description["name"], split.name, "tfrecord", len(split.lengths))
        shards += [folder / name for name in names]
        lengths = list(map(str, split.lengths))
        entries.append(
            {
                "name": split.name,
                "filepathTemplate": template,
                "numBytes": str(split.size),
                "shardLengths": lengths,
            }
        )
    return _Layout(shards, json_bytes(description | {"splits": entries}))


def _files_of_old_version(folder: Location) -> set[Location]:
    """Return its shards and label files. If its description is damaged, there is no telling which they are."""
    if not (folder / TFDS_INFO).is_file():
        return set()
    try:
        shards = {shard.file for shards in Info(folder)._shards.values() for shard in shards}
    except Error:
        return set()
    return shards | {folder / name for name in folder.names() if name.endswith(LABELS_SUFFIX)}


def _switch(
    save: Save, folder: Location, drafts: list[Draft], layout: _Layout, files: Mapping[str, bytes | None]
) -> None:
    """Put the new version in place of the old one, if there is one. After a failure, put that back."""
    old_description = _contents(folder / TFDS_INFO)
    old_contents = {name: _contents(folder / name) for name in files}
    changed = {name: data for name, data in files.items() if data != old_contents[name]}
    try:
        for draft, shard in zip(drafts, layout.shards, strict=True):
            draft.finish(sync=old_description is not None)
            draft.commit(shard)
        _put_metadata(save, folder, changed, layout.description)
    except BaseException:
        with suppress(
            OSError
        ):  # It would hide the first failure. Whichever dataset is left keeps its shards.
            changed = {name: data for name, data in old_contents.items() if data != _contents(folder / name)}
            _put_metadata(save, folder, changed, old_description)
            for shard in layout.shards:
                shard.remove()
        raise
    if old_description is not None:
        folder.sync()


def _put_metadata(
    save: Save, folder: Location, files: Mapping[str, bytes | None], description: bytes | None
) -> None:
    """Change some files, and then dataset_info.json. Meanwhile there is no dataset, rather than a wrong one."""
    if files:
        (folder / TFDS_INFO).remove()
    for name, data in (*files.items(), (TFDS_INFO, description)):
        if data is None:
            (folder / name).remove()
        else:
            save.put(folder / name, data)


def _contents(file: Location) -> bytes | None:
    if not file.is_file():
        return None
    with _files.open_read(file) as stream:
        return stream.read()


def _rename_shards(save: Save, folder: Location, current: _Layout, wanted: _Layout) -> None:
    """Give shards the names that the old version has freed. With hard links, a shard has both for a while."""
    for shard, link in zip(current.shards, wanted.shards, strict=True):
        if shard.native is None or link.native is None:
            return
        os.link(shard.native, link.native)
    folder.sync()
    save.put(folder / TFDS_INFO, wanted.description)
    folder.sync()
    for shard in current.shards:
        shard.remove()
