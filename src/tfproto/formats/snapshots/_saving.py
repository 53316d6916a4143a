"""Write a dataset as `Dataset.save` does, and put it in place of the old one."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tfproto._facade import _message_files
from tfproto._io import _names
from tfproto._io._location import AnyPath, Location
from tfproto._io._storage import draft_name
from tfproto.errors import Error
from tfproto.formats import records
from tfproto.formats._finding._layout import SNAPSHOT_METADATA, SNAPSHOT_SPEC
from tfproto.formats._recordio import _compression
from tfproto.formats._saving import _commit, _link_switch
from tfproto.formats.snapshots import _encoding, _folder, _structure
from tfproto.pb.tensorflow import StructuredValue
from tfproto.pb.tensorflow.data.experimental import SnapshotMetadataRecord


def save(path: AnyPath, elements: Iterable[Any], *, compression: str | None = None, spec: Any = None) -> int:
    """Write elements as a folder that `tf.data.Dataset.load` reads, and return how many there were.

        >>> save("memory://demo/rows", ({"x": [n, n], "name": "row"} for n in range(2)), compression="GZIP")
        2

    Args:
        path: The folder. A dataset that is already there stays whole until the new one is complete.
        elements: Arrays, `Ragged`s and `Sparse`s, nested in tuples and dicts. As in tf.data, a list is an array.
        compression: None, "GZIP", "ZLIB" or "SNAPPY". `Dataset.load` must be given the same.
        spec: A structure of `Spec`, to which dense values are cast. By default it is worked out from the elements.

    Raises:
        ValueError: The elements differ in their nesting or dtypes, or do not fit `spec`.
        TypeError: `elements` is a dict or a table, which does not iterate by row.
        UsageError: The name is that of another format, such as `train.tfrecord`.
    """
    _names.format_to_write(path, "snapshot")
    _encoding.check_elements(elements)
    encoder = _encoding.Encoder(spec)
    folder, compression = Location(path).absolute(), _compression.checked_name(compression)

    def remove_run(token: str) -> bool:
        """Each run has an empty draft while it is written. One that outlasts its save tells of an unfinished run."""
        run_id = str(int(token, 16))
        if any(run_id in (folder / name).resolved().bare for name in (SNAPSHOT_METADATA, SNAPSHOT_SPEC)):
            return False  # They are still links into it.
        with suppress(FileNotFoundError, Error):
            if _folder.read_metadata(folder / SNAPSHOT_METADATA).run_id == run_id:
                return False
        (folder / run_id).remove_folder()
        return True

    with _commit.saving(folder / SNAPSHOT_METADATA, remove_run) as save:
        mark = save.draft(folder / SNAPSHOT_METADATA)
        mark.finish(sync=False)
        run = folder / str(int(save.token_of(mark.path.name), 16))
        metadata = SnapshotMetadataRecord(run_id=run.name, version=2, finalized=True)
        data = run / "00000000.shard/00000000.snapshot"
        try:
            records.write(data, encoder.records(elements), compression=compression)
            spec, metadata.num_elements = encoder.spec(), encoder.count
            metadata.dtype.extend(leaf.stored_dtype for leaf in _structure.leaves(spec))
            metadata.creation_timestamp = time.time_ns() // 1000
            encoded = _structure.encode_spec(spec)
            if (folder / SNAPSHOT_METADATA).exists():
                for written in (data, data.parent, run, folder):
                    written.sync()
            with save.committing():
                if not data.exists():  # It was taken for a leftover, and only its mark remains.
                    raise data.not_found("Another writer has removed")
                mark.keep()
                _commit_run(save, folder, metadata, encoded)
                mark.path.remove()
        finally:
            if mark.is_ours:
                run.remove_folder()
    return metadata.num_elements


def _commit_run(
    save: _commit.Save, folder: Location, metadata: SnapshotMetadataRecord, spec: StructuredValue
) -> None:
    """The metadata names the run, and the spec says how its components nest, so the two must change together."""
    spec_path, metadata_path = folder / SNAPSHOT_SPEC, folder / SNAPSHOT_METADATA
    spec_bytes, metadata_bytes = spec.SerializeToString(), metadata.SerializeToString()
    old_run = old_spec = None
    with suppress(FileNotFoundError, Error):  # What cannot be opened need not be kept.
        old_run = _folder.read_metadata(metadata_path).run_id
        old_spec = _message_files.load(spec_path, StructuredValue)

    if old_run is None or old_spec == spec:  # No reader can meet a spec that does not suit the metadata.
        save.put(spec_path, spec_bytes)
        save.put(metadata_path, metadata_bytes)
        return

    run_folder = folder / metadata.run_id
    contents = {SNAPSHOT_SPEC: spec_bytes, SNAPSHOT_METADATA: metadata_bytes}
    if old_spec is not None and _link_switch.replace_together(
        save, folder, contents, run_folder / draft_name()
    ):
        return

    # Without links, there is for a moment no spec beside the metadata, rather than the wrong one.
    # Meanwhile each run has a copy of its own spec.
    new_copy, old_copy = run_folder / SNAPSHOT_SPEC, folder / old_run / SNAPSHOT_SPEC
    save.put(new_copy, spec_bytes)
    if old_spec is not None and old_copy.parent.is_folder():
        save.put(old_copy, old_spec.SerializeToString())
    spec_path.remove()
    save.put(metadata_path, metadata_bytes)
    save.put(spec_path, spec_bytes)
    old_copy.remove()
    new_copy.remove()
