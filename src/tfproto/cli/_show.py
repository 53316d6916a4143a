"""Print a summary from `files.describe` for people. Each kind of file has its printer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from rich.filesize import decimal

from tfproto.cli import _show_logs
from tfproto.cli._terminal import counted, heading, say, say_wrapped, span, spelled, table

Summary = dict[str, Any]

_MOST_UNREAD = 8
_UNITS = {"records": "record", "delimited": "message", "jsonl": "line"}


def write(summary: Summary, is_first: bool) -> None:
    if not is_first:
        say()
    kind = summary["kind"]
    if kind == "folder":
        _folder(summary)
        return
    printer = (
        _weights if "weights" in summary else _PRINTERS.get(kind, _plain)
    )  # --weights asks for another view.
    printer(summary)
    if "contents" in summary:
        _rest_of_folder(summary)


def _parameters(summary: Summary) -> str | None:
    return None if summary.get("parameters") is None else counted(summary["parameters"], "parameter")


def _in_files(summary: Summary) -> str | None:
    return f"in {counted(summary['files'], 'file')}" if summary["files"] > 1 else None


def _tensors(summary: Summary) -> None:
    tensors = summary["tensors"]
    kind = f"V{summary['version']} checkpoint" if "version" in summary else summary["kind"]
    size = decimal(sum(each["bytes"] or 0 for each in tensors))
    heading(summary["path"], kind, counted(len(tensors), "tensor"), size, _parameters(summary))
    rows = (
        (
            each["name"],
            each["dtype"],
            spelled(each["shape"]),
            "" if each["bytes"] is None else decimal(each["bytes"]),
        )
        for each in tensors
    )
    table(rows, right=[3])
    for key, text in summary.get("metadata", {}).items():
        say_wrapped(f"metadata {key}: {text}")


def _weights(summary: Summary) -> None:
    groups = defaultdict(list)
    for each in summary["weights"]:
        groups[each["role"]].append(each)
    heading(summary["path"], counted(len(groups.get("weight", ())), "weight"), _parameters(summary))
    for role, tensors in groups.items():
        say(f"  {role}")
        table(((each["name"], each["type"], each["reason"]) for each in tensors), indent="    ")


def _spec_rows(side: str, specs: Summary, indent: str = "") -> Iterable[tuple[str, str, str]]:
    for key, spec in specs.items():
        kind = "" if spec["kind"] == "dense" else f"{spec['kind']} "
        dtype = spec["dtype"] + spelled(spec["shape"]) if spec["dtype"] else ""
        yield f"{side:4}{indent}{key}", kind + dtype, spec["name"]
        yield from _spec_rows("", spec["components"], indent + "  ")


def _ends(ends: Summary, indent: str) -> None:
    table([*_spec_rows("in", ends["inputs"]), *_spec_rows("out", ends["outputs"])], indent=indent)


def _model(summary: Summary) -> None:
    heading(summary["path"], summary["type"])
    for graph in summary["graphs"]:
        release = graph["tensorflow_version"] and f"TensorFlow {graph['tensorflow_version']}"
        facts = [counted(graph["nodes"], "node"), counted(graph["functions"], "function"), release]
        facts += [f"producer {graph['producer']}", _parameters(graph)]
        say()
        heading(f"tags {','.join(graph['tags'])}" if graph["tags"] else "graph", *facts)
        for key, signature in graph["signatures"].items():
            method = f" ({signature['method_name']})" if signature["method_name"] else ""
            say(f"  signature {key}{method}")
            _ends(signature, "    ")
        if "inputs" in graph:
            _ends(graph, "  ")
        say(f"  {counted(len(graph['ops']), 'op')}")
        say_wrapped(" ".join(graph["ops"]), "    ")


def _records(summary: Summary) -> None:
    count = counted(summary["count"], _UNITS[summary["kind"]])
    heading(
        summary["path"],
        "JSON Lines" if summary["kind"] == "jsonl" else None,
        f"{count} of {summary['type']}" if summary["type"] else count,
        decimal(summary["bytes"]),
        _in_files(summary),
    )
    rows = [
        (each["name"], each["dtype"], span(each["min_length"], each["max_length"]), f"{each['records']:,}")
        for each in summary["features"]
    ]
    if rows:
        table([("feature", "type", "length", "records"), *rows], right=[3])


def _parquet(summary: Summary) -> None:
    heading(
        summary["path"],
        summary["kind"],
        counted(summary["count"], "row"),
        decimal(summary["bytes"]),
        _in_files(summary),
    )
    table((each["name"], each["dtype"]) for each in summary["columns"])


def _snapshot(summary: Summary) -> None:
    elements = summary["elements"] and counted(summary["elements"], "element")
    heading(
        summary["path"],
        f"snapshot version {summary['version']}",
        counted(summary["shards"], "shard"),
        elements,
    )
    table((each["path"], each["spec"]) for each in summary["components"])


def _dataset(summary: Summary) -> None:
    heading(summary["path"], f"TFDS dataset {summary['name']} {summary['version']}", summary["note"])
    table((f"split {name}", counted(count, "example")) for name, count in summary["splits"].items())
    table(
        (each["name"], each["kind"], each["dtype"] + spelled(each["shape"])) for each in summary["features"]
    )
    for path, names in summary["labels"].items():
        say_wrapped(f"{counted(len(names), 'label')} of {path}: {_some(names, 20)}")


def _some(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f", and {len(names) - most:,} more" if len(names) > most else "")


def _fields(summary: Summary) -> None:
    heading(summary["path"], summary["type"], decimal(summary["bytes"]))
    table((name, counted(count, "value")) for name, count in summary["fields"].items())


def _plain(summary: Summary) -> None:
    heading(summary["path"], summary["kind"])
    table(item for item in summary.items() if item[0] not in ("path", "kind", "contents", "versions"))


def _folder(summary: Summary) -> None:
    contents, versions = summary["contents"], summary["versions"]
    what = "folder"
    if versions:
        what = f"a model to serve, with {counted(len(versions), 'version')} ({', '.join(map(str, versions))})"
    heading(summary["path"], what, counted(sum(each["files"] for each in contents), "file"))
    _contents(contents)


def _rest_of_folder(summary: Summary) -> None:
    """List a folder after the summary of the chief thing in it, unless that is all that it has."""
    contents = summary["contents"]
    if summary["kind"] == "events":  # The summary is of all the logs, though each has an entry of its own.
        contents = [each for each in contents if each["kind"] != "events"]
        has_more = bool(contents)
    else:
        has_more = len(contents) != 1
    if has_more:
        say()
        say("in this folder:")
        _contents(contents)


def _contents(contents: list[Summary]) -> None:
    known = [each for each in contents if each["kind"]]
    rows = (
        (
            each["path"],
            each["kind"],
            (each["type"] or "").rpartition(".")[2],
            counted(each["files"], "file"),
            decimal(each["bytes"]),
        )
        for each in known
    )
    table(rows, right=[4])
    unread = defaultdict(list)
    for each in contents:
        if each["note"] and each["kind"]:
            say_wrapped(f"{each['path']}: {each['note']}")
        elif each["note"]:
            unread[each["note"]].append(each["path"])
    for note, paths in unread.items():
        say_wrapped(f"not read ({note}): {_some(paths, _MOST_UNREAD)}")


_PRINTERS: dict[str, Callable[[Summary], None]] = {
    "checkpoint": _tensors,
    "safetensors": _tensors,
    "npz": _tensors,
    "model": _model,
    "tfds": _dataset,
    "records": _records,
    "delimited": _records,
    "jsonl": _records,
    "parquet": _parquet,
    "events": _show_logs.write,
    "snapshot": _snapshot,
    "message": _fields,
}
