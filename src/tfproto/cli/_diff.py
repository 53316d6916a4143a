"""Print how two files differ: in their tensors, in their fields, or for two graphs in both."""

from __future__ import annotations

from typing import Any

import tfproto
from tfproto.cli._cat import jsonable
from tfproto.cli._terminal import counted, say, say_json, spelled, table
from tfproto.formats import checkpoints, files


def write(comparison: files.Comparison, as_json: bool) -> None:
    tensors, count, fields = comparison.tensors, comparison.tensor_count, comparison.fields
    if as_json:
        differences = [*map(_tensor_as_json, tensors), *map(_field_as_json, fields or [])]
        say_json({"same": comparison.same, "differences": differences})
        return
    if count or fields is None:
        _write_tensors(tensors, count or 0)
    if fields is not None:
        say(f"{counted(len(fields), 'field')} {'differs' if len(fields) == 1 else 'differ'}")
        for difference in fields:
            say(f"  {difference}")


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
