"""Print how two files differ: in their tensors, in their fields, or for two graphs in both."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import tfproto
from tfproto.cli._cat import jsonable
from tfproto.cli._terminal import counted, say, say_json, spelled, table, warn
from tfproto.formats import checkpoints, files

_CONSTANT = re.compile(r"node\[(\d+)\]\.attr\['value'\]\.tensor\b")


def write(
    found: list[files.Found], weights: bool, tags: str | None, as_json: bool, only_fields: bool
) -> bool:
    """Print the differences, and tell whether there are any."""
    are_messages = not weights and all(
        each.files == (each.path,) and "text" in files.targets(each.kind) for each in found
    )
    tensors, count = list[checkpoints.Difference](), None
    if not (are_messages and (only_fields or not all("v2" in files.targets(each.kind) for each in found))):
        # A .meta file is complete without its checkpoint.
        with suppress(*([FileNotFoundError] if are_messages else [])):
            tensors, count = _of_tensors(found, weights, tags)
    fields = _of_fields(found, has_tensors=count is not None) if are_messages else []
    if as_json:
        differences = [*map(_tensor_as_json, tensors), *map(_field_as_json, fields)]
        say_json({"same": not differences, "differences": differences})
        return bool(differences)
    if count is not None and (count or not are_messages):
        _write_tensors(tensors, count)
    if are_messages:
        say(f"{counted(len(fields), 'field')} {'differs' if len(fields) == 1 else 'differ'}")
    for each in fields:
        say(f"  {each}")
    return bool(tensors or fields)


def _of_tensors(
    found: list[files.Found], weights: bool, tags: str | None
) -> tuple[list[checkpoints.Difference], int]:
    with (
        files.open_tensors(found[0], weights=weights, tags=tags) as before,
        files.open_tensors(found[1], weights=weights, tags=tags) as after,
    ):
        for name, why in (before.left_out | after.left_out).items():
            if not weights:
                raise tfproto.UnsupportedError(f"{name!r} cannot be compared, since {why}")
            warn(f"{name!r} was not compared, since {why}")
        return checkpoints.diff(before, after), len({*before, *after})


def _of_fields(found: list[files.Found], has_tensors: bool) -> list[tfproto.Difference]:
    before, after = (next(files.read(each)) for each in found)
    if type(before) is not type(after):
        names = [each.DESCRIPTOR.full_name for each in (before, after)]
        raise files.UsageError(f"a {names[0]} cannot be compared with a {names[1]}")

    def is_a_tensor(difference: tfproto.Difference) -> bool:
        match = _CONSTANT.match(difference.path)
        return bool(has_tensors and match and before.node[int(match[1])].op == "Const")

    return [each for each in tfproto.diff(before, after) if not is_a_tensor(each)]


def _tensor_as_json(difference: checkpoints.Difference) -> dict[str, Any]:
    sides = {"before": difference.before, "after": difference.after}
    described = {side: info and {"dtype": info.dtype, "shape": info.shape} for side, info in sides.items()}
    return {"name": difference.name, "kind": difference.kind, "max_abs": difference.max_abs, **described}


def _field_as_json(difference: tfproto.Difference) -> dict[str, Any]:
    path, before, after = difference
    kind = "added" if before is None else "removed" if after is None else "changed"
    return {"path": path, "kind": kind, "before": jsonable(before), "after": jsonable(after)}


def _write_tensors(differences: list[checkpoints.Difference], count: int) -> None:
    say(
        f"{len(differences):,} of {counted(count, 'tensor')} {'differs' if len(differences) == 1 else 'differ'}"
    )
    rows = []
    for each in differences:
        forms = dict.fromkeys(info.dtype + spelled(info.shape) for info in (each.before, each.after) if info)
        size = "" if each.max_abs is None else f"by up to {each.max_abs:.6g}"
        rows.append((each.name, each.kind, " to ".join(forms), size))
    table(rows)
