"""`tfproto show`: a report for each kind of source, as data and then as text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
from rich.filesize import decimal

import tfproto
from tfproto.cli import _exchange
from tfproto.cli._kinds import Kind, Source
from tfproto.cli._terminal import counted, progress, say, say_json, say_wrapped, sparkline, table
from tfproto.formats import checkpoints, events, ops, snapshots
from tfproto.formats._shared import _dtypes, _shapes

Report = dict[str, Any]

_DTYPE_OF_LIST = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}


def show(source: Source, as_json: bool, tags: str | None) -> None:
    gather, write = _REPORTS[source.kind]
    report = {"path": source.path, "kind": source.kind.value} | (
        _model(source, tags) if gather is _model else gather(source)
    )
    (say_json if as_json else write)(report)


def _checkpoint(source: Source) -> Report:
    with checkpoints.open(source.path) as checkpoint:
        infos = map(checkpoint.info, checkpoint)
        tensors = [{"name": i.name, "dtype": i.dtype, "shape": i.shape, "bytes": i.nbytes} for i in infos]
        return {"path": checkpoint.prefix, "version": checkpoint.version, "tensors": tensors}


def _exchanged(source: Source) -> Report:
    tensors: list[Report] = []
    for name, array in _exchange.read(
        source, lambda name, why: tensors.append({"name": name, "dtype": "?", "shape": None, "bytes": None})
    ):
        dtype = _dtypes.of_numpy(array.dtype).name
        tensors.append({"name": name, "dtype": dtype, "shape": array.shape, "bytes": array.nbytes})
    return {"tensors": tensors}


def _write_tensors(report: Report) -> None:
    tensors = report["tensors"]
    kind = f"V{report['version']} checkpoint" if "version" in report else report["kind"]
    say(
        f"{report['path']}: {kind}, {counted(len(tensors), 'tensor')}, {decimal(sum(t['bytes'] or 0 for t in tensors))}"
    )
    table(
        (
            (
                t["name"],
                t["dtype"],
                _shapes.spell(t["shape"]),
                "" if t["bytes"] is None else decimal(t["bytes"]),
            )
            for t in tensors
        ),
        right=[3],
    )


def _model(source: Source, tags: str | None = None) -> Report:
    found = source.models(tags)
    graphs = [
        {
            "tags": model.tags,
            "tensorflow_version": model.meta_graph.meta_info_def.tensorflow_version
            if model.meta_graph
            else "",
            "nodes": len(model.graph.node),
            "functions": len(model.graph.library.function),
            "signatures": {key: asdict(signature) for key, signature in model.signatures.items()},
            "ops": ops.used(model),
        }
        for model in found
    ]
    return {"type": type(found[0].proto).__name__, "graphs": graphs}


def _signature_rows(side: str, specs: Report, indent: str = "") -> Iterable[tuple[str, str, str]]:
    for key, spec in specs.items():
        kind = "" if spec["kind"] == "dense" else spec["kind"] + " "
        yield (
            f"{side:4}{indent}{key}",
            kind + (spec["dtype"] + _shapes.spell(spec["shape"]) if spec["dtype"] else ""),
            spec["name"],
        )
        yield from _signature_rows("", spec["components"], indent + "  ")


def _write_model(report: Report) -> None:
    say(f"{report['path']}: {report['type']}")
    for graph in report["graphs"]:
        facts = [counted(graph["nodes"], "node"), counted(graph["functions"], "function")]
        facts += [f"TensorFlow {graph['tensorflow_version']}"] * bool(graph["tensorflow_version"])
        say()
        say(f"{'tags ' + ','.join(graph['tags']) if graph['tags'] else 'graph'}: {', '.join(facts)}")
        for key, signature in graph["signatures"].items():
            say(f"  signature {key}" + f" ({signature['method_name']})" * bool(signature["method_name"]))
            table(
                [*_signature_rows("in", signature["inputs"]), *_signature_rows("out", signature["outputs"])],
                indent="    ",
            )
        say(f"  {counted(len(graph['ops']), 'op')}")
        say_wrapped(" ".join(graph["ops"]), "    ")


def _records(source: Source) -> Report:
    has_features = source.cls in (tfproto.Example, tfproto.SequenceExample)
    count = size = 0
    features: dict[tuple[str, str], Report] = {}
    for record in progress(source.payloads(), "Reading"):
        if has_features:
            try:
                _count_features(tfproto.SequenceExample.parse_from(record), features)
            except tfproto.DecodeError as error:
                raise error.at(source.path, index=count) from None
        count, size = count + 1, size + len(record)
    name = source.cls.DESCRIPTOR.full_name if source.cls else None
    return {
        "type": name,
        "count": count,
        "bytes": size,
        "features": [features[key] for key in sorted(features)],
    }


def _count_features(example: tfproto.SequenceExample, features: dict[tuple[str, str], Report]) -> None:
    found = []
    for name, feature in example.context.feature.items():
        kind = feature.WhichOneof("kind")
        found.append(
            (name, _DTYPE_OF_LIST.get(kind, "none"), len(getattr(feature, kind).value) if kind else 0)
        )
    for name, steps in example.feature_lists.feature_list.items():
        kind = next(filter(None, (step.WhichOneof("kind") for step in steps.feature)), None)
        found.append((name, f"list of {_DTYPE_OF_LIST.get(kind or '', 'none')}", len(steps.feature)))
    for name, dtype, length in found:
        seen = features.get((name, dtype))
        if seen is None:
            seen = features[name, dtype] = {
                "name": name,
                "dtype": dtype,
                "records": 0,
                "min_length": length,
                "max_length": length,
            }
        seen["records"] += 1
        seen["min_length"], seen["max_length"] = (
            min(seen["min_length"], length),
            max(seen["max_length"], length),
        )


def _span(least: int, most: int) -> str:
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def _write_records(report: Report) -> None:
    of = f" of {report['type']}" if report["type"] else ""
    count = counted(report["count"], "record" if report["kind"] == "records" else "message")
    say(f"{report['path']}: {count}{of}, {decimal(report['bytes'])}")
    rows = [
        (f["name"], f["dtype"], _span(f["min_length"], f["max_length"]), f"{f['records']:,}")
        for f in report["features"]
    ]
    table([("feature", "type", "length", "records"), *rows] if rows else [], right=[3])


def _events(source: Source) -> Report:
    columns, rows = events.scalars(source.path), defaultdict(list)
    for row, key in enumerate(zip(columns["run"], columns["tag"], strict=True)):
        rows[key].append(row)
    tags = []
    for (run, tag), numbers in sorted(rows.items()):
        ordered = np.array(numbers)[columns["step"][numbers].argsort(kind="stable")]
        steps, values = columns["step"][ordered], columns["value"][ordered]
        tags.append(
            {
                "run": run,
                "tag": tag,
                "count": len(values),
                "first_step": int(steps[0]),
                "last_step": int(steps[-1]),
            }
        )
        tags[-1] |= {"last_value": float(values[-1]), "sparkline": sparkline(values)}
    others = {value.tag for event in events.read(source.path) for value in event.summary.value} - {
        tag for _, tag in rows
    }
    return {"scalars": tags, "other_tags": sorted(others)}


def _write_events(report: Report) -> None:
    say(f"{report['path']}: event log, {counted(len(report['scalars']), 'scalar tag')}")
    rows = [
        (
            s["tag"] if s["run"] == "." else f"{s['run']}: {s['tag']}",
            _span(s["first_step"], s["last_step"]),
            f"{s['last_value']:.5g}",
            s["sparkline"],
        )
        for s in report["scalars"]
    ]
    table([("tag", "steps", "last", ""), *rows] if rows else [], right=[2])
    if report["other_tags"]:
        say_wrapped(f"not scalars: {', '.join(report['other_tags'])}")


def _spec_rows(spec: Any, path: str) -> Iterable[Report]:
    if isinstance(spec, (dict, tuple)):
        for key in spec if isinstance(spec, dict) else range(len(spec)):
            yield from _spec_rows(spec[key], f"{path}[{key!r}]")
    elif spec is not None:
        yield {"path": path, "spec": str(spec)}


def _snapshot(source: Source) -> Report:
    snapshot = snapshots.open(source.path)
    report = {"version": snapshot.metadata.version, "shards": len(snapshot.shards)}
    return report | {
        "elements": snapshot.metadata.num_elements or None,
        "components": list(_spec_rows(snapshot.spec, "element")),
    }


def _write_snapshot(report: Report) -> None:
    elements = f", {counted(report['elements'], 'element')}" if report["elements"] else ""
    say(
        f"{report['path']}: snapshot version {report['version']}, {counted(report['shards'], 'shard')}{elements}"
    )
    table((each["path"], each["spec"]) for each in report["components"])


def _message(source: Source) -> Report:
    message = source.message()
    fields = {
        field.name: 1 if isinstance(value, (str, bytes)) or not hasattr(value, "__len__") else len(value)
        for field, value in message.ListFields()
    }
    return {"type": message.DESCRIPTOR.full_name, "bytes": message.ByteSize(), "fields": fields}


def _write_message(report: Report) -> None:
    say(f"{report['path']}: {report['type']}, {decimal(report['bytes'])}")
    table((name, counted(count, "value")) for name, count in report["fields"].items())


_REPORTS: dict[Kind, tuple[Callable[[Source], Report], Callable[[Report], None]]] = {
    Kind.CHECKPOINT: (_checkpoint, _write_tensors),
    Kind.SAFETENSORS: (_exchanged, _write_tensors),
    Kind.NPZ: (_exchanged, _write_tensors),
    Kind.MODEL: (_model, _write_model),
    Kind.RECORDS: (_records, _write_records),
    Kind.DELIMITED: (_records, _write_records),
    Kind.EVENTS: (_events, _write_events),
    Kind.SNAPSHOT: (_snapshot, _write_snapshot),
    Kind.MESSAGE: (_message, _write_message),
}
