"""`tfproto verify`: read everything, and list each fault."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import tfproto
from tfproto._io import _paths
from tfproto.cli import _exchange
from tfproto.cli._kinds import Kind, Source, Unrecognised, is_saved_model, kind_by_name, log_files
from tfproto.cli._terminal import counted, progress, say, say_json
from tfproto.formats import checkpoints, records, snapshots
from tfproto.formats._shared import _layout, _recognise

_FORMAT_ADVICE = re.compile(r"(; it was read as binary, so for text or JSON|, or) pass format=")


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror}: {error.filename}"
    text = str(error.args[0]) if isinstance(error, KeyError) else str(error)
    # The library's advice names its own arguments.
    return _FORMAT_ADVICE.sub("", text).replace("ignore_unknown=True", "--ignore-unknown")


class _Faults:
    def __init__(self) -> None:
        self.found: dict[str, dict[str, Any]] = {}  # By message: a missing shard is met once for each tensor.

    def add(self, error: Exception) -> None:
        place = {name: getattr(error, name, None) for name in ("path", "index", "offset")}
        self.found[describe(error)] = {"error": type(error).__name__, "message": describe(error), **place}

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except (tfproto.Error, OSError) as error:
            self.add(error)


def verify(paths: list[str], recognise: Callable[[str], Source], as_json: bool, walk: bool) -> bool:
    """Report on each path, and tell whether all are sound. With `walk`, a folder stands for all that is under it."""
    reports = []
    for path in paths:
        faults = _Faults()
        checked = (
            _read_tree(path, recognise, faults)
            if walk and _paths.is_folder(path)
            else _read_path(path, recognise, faults)
        )
        reports.append(
            {"path": path, "checked": checked, "ok": not faults.found, "faults": list(faults.found.values())}
        )
        if not as_json:
            say(f"{path}: {counted(len(faults.found), 'fault') if faults.found else 'ok'}")
            for message in faults.found:
                say(f"  {message.removeprefix(path + ': ')}")
    if as_json:
        say_json(reports)
    return all(report["ok"] for report in reports)


def _read_path(path: str, recognise: Callable[[str], Source], faults: _Faults) -> list[dict[str, str]]:
    try:
        source = recognise(path)
    except tfproto.Error as error:  # Any other error here is a wrong argument, not a fault.
        faults.add(error)
        return []
    with faults.caught():
        _read(source, faults)
    return [{"path": path, "kind": source.kind.value}]


def _read_tree(folder: str, recognise: Callable[[str], Source], faults: _Faults) -> list[dict[str, str]]:
    targets: dict[str, None] = {}
    for file in _paths.walk(folder):
        name = os.path.basename(file)
        if name.startswith("."):
            continue
        with faults.caught():
            if name == _layout.STATE or _layout.DATA_SUFFIX.search(name) or _recognise.is_table(file):
                with checkpoints.open(file) as checkpoint:
                    targets[checkpoint.prefix] = None
            elif (
                kind_by_name(name)
                or re.search(r"-\d{5}-of-\d{5}$", name)
                or name.endswith((".pb", ".pbtxt", _layout.SNAPSHOT_METADATA))
            ):
                targets[file] = None
    checked = []
    for target in targets:
        # A model reads its own variables, and a snapshot its own spec.
        owner = target.removesuffix(_layout.VARIABLES)
        if (owner == target or not is_saved_model(owner)) and os.path.basename(
            target
        ) != _layout.SNAPSHOT_SPEC:
            with faults.caught(), suppress(Unrecognised):
                checked += _read_path(target, recognise, faults)
    if not checked and not faults.found:
        raise Unrecognised(f"{folder}: nothing that tfproto recognises is under this folder")
    return checked


def _drain(items: Iterable[object]) -> None:
    deque(progress(items, "Verifying"), maxlen=0)


def _read(source: Source, faults: _Faults) -> None:
    path, kind = source.path, source.kind
    if kind is Kind.CHECKPOINT:
        _read_checkpoint(checkpoints.open(path), faults)
    elif kind is Kind.MODEL:
        _read_model(source, faults)
    elif kind is Kind.EVENTS:
        _drain(records.read(log_files(path), tfproto.Event, on_error=faults.add))
    elif kind is Kind.RECORDS:
        _drain(records.read(path, source.cls, on_error=faults.add))
    elif kind is Kind.DELIMITED:
        _drain(tfproto.read_delimited(path, source.cls) if source.cls else source.payloads())
    elif kind is Kind.SNAPSHOT:
        _read_snapshot(snapshots.open(path), faults)
    elif kind is Kind.MESSAGE:
        source.message()
    else:
        _drain(
            _exchange.read(
                source, lambda name, why: faults.add(tfproto.UnsupportedError(f"tensor {name!r}: {why}"))
            )
        )


def _read_checkpoint(checkpoint: checkpoints.Checkpoint, faults: _Faults) -> None:
    with checkpoint:
        for name in progress(checkpoint, "Verifying", len(checkpoint)):
            with faults.caught():
                checkpoint.read(name)


def _read_model(source: Source, faults: _Faults) -> None:
    found = source.models()
    for model in found:
        with faults.caught():
            model.constants()
        for asset in (
            model.meta_graph.asset_file_def
            if isinstance(model.proto, tfproto.SavedModel) and model.meta_graph
            else ()
        ):
            file = os.path.join(os.path.dirname(model.path), "assets", asset.filename.lstrip("/"))
            if not _paths.exists(file):
                faults.add(tfproto.TruncatedError("this asset of the model is missing", path=file))
    try:
        variables = found[0].variables
    except FileNotFoundError:
        if isinstance(found[0].proto, tfproto.SavedModel):
            raise
        return  # A .meta file is complete without a checkpoint.
    if isinstance(variables, checkpoints.Checkpoint):
        _read_checkpoint(variables, faults)


def _read_snapshot(snapshot: snapshots.Snapshot, faults: _Faults) -> None:
    with faults.caught():
        _drain(snapshot)
    for shard in snapshot.shards if faults.found else ():  # The first fault hid any in later shards.
        with faults.caught():
            _drain(shard)
