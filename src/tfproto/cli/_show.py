"""Print a summary from `files.describe` for people. Each writer is chosen by a key that the summary has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from rich.filesize import decimal

from tfproto.cli._terminal import counted, say, say_wrapped, spelled, table

Summary = dict[str, Any]

_MOST_UNREAD = 8


def write(summary: Summary, is_first: bool) -> None:
    if not is_first:
        say()
    writer = next((writer for key, writer in _WRITERS.items() if key in summary), None)
    if summary["kind"] != "folder":
        (writer or _plain)(summary)
    if "contents" in summary:
        _contents(summary, is_all=summary["kind"] == "folder")


def _heading(summary: Summary, *facts: str | None) -> None:
    say_wrapped(f"{summary['path']}: {', '.join(filter(None, facts))}", "")


def _parameters(summary: Summary) -> str | None:
    return None if summary.get("parameters") is None else counted(summary["parameters"], "parameter")


def _in_files(summary: Summary) -> str | None:
    return f"in {counted(summary['files'], 'file')}" if summary["files"] > 1 else None


def _span(least: int, most: int) -> str:
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def _tensors(summary: Summary) -> None:
    tensors = summary["tensors"]
    kind = f"V{summary['version']} checkpoint" if "version" in summary else summary["kind"]
    size = decimal(sum(each["bytes"] or 0 for each in tensors))
    _heading(summary, kind, counted(len(tensors), "tensor"), size, _parameters(summary))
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
    _heading(summary, counted(len(groups.get("weight", ())), "weight"), _parameters(summary))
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
    _heading(summary, summary["type"])
    for graph in summary["graphs"]:
        release = graph["tensorflow_version"] and f"TensorFlow {graph['tensorflow_version']}"
        facts = [counted(graph["nodes"], "node"), counted(graph["functions"], "function"), release]
        facts += [f"producer {graph['producer']}", _parameters(graph)]
        say()
        say_wrapped(
            f"{'tags ' + ','.join(graph['tags']) if graph['tags'] else 'graph'}: {', '.join(filter(None, facts))}",
            "",
        )
        for key, signature in graph["signatures"].items():
            method = f" ({signature['method_name']})" if signature["method_name"] else ""
            say(f"  signature {key}{method}")
            _ends(signature, "    ")
        if "inputs" in graph:
            _ends(graph, "  ")
        say(f"  {counted(len(graph['ops']), 'op')}")
        say_wrapped(" ".join(graph["ops"]), "    ")


def _records(summary: Summary) -> None:
    count = counted(summary["count"], "record" if summary["kind"] == "records" else "message")
    _heading(
        summary,
        f"{count} of {summary['type']}" if summary["type"] else count,
        decimal(summary["bytes"]),
        _in_files(summary),
    )
    rows = [
        (each["name"], each["dtype"], _span(each["min_length"], each["max_length"]), f"{each['records']:,}")
        for each in summary["features"]
    ]
    if rows:
        table([("feature", "type", "length", "records"), *rows], right=[3])


def _parquet(summary: Summary) -> None:
    _heading(
        summary,
        summary["kind"],
        counted(summary["count"], "row"),
        decimal(summary["bytes"]),
        _in_files(summary),
    )
    table((each["name"], each["dtype"]) for each in summary["columns"])


def _log(summary: Summary) -> None:
    tags = [each for each in summary["tags"] if each["kind"] != "hparams"]
    if summary["sweep"]:
        return _sweep(summary, tags)
    _heading(summary, "event log", counted(len(tags), "tag"))
    scalars = {(each["run"], each["tag"]): each for each in summary["scalars"]}
    rows = []
    for each in tags:
        scalar = scalars.get((each["run"], each["tag"])) if each["kind"] == "scalar" else None
        name = each["tag"] if each["run"] == "." else f"{each['run']}: {each['tag']}"
        values = (f"{scalar['last_value']:.5g}", scalar["sparkline"]) if scalar else ("", "")
        rows.append((name, each["kind"], _span(each["first_step"], each["last_step"]), *values))
    if rows:
        table([("tag", "kind", "steps", "last", ""), *rows], right=[3])
    for run, values in summary["hparams"].items():
        settings = ", ".join(f"{name}={value!r}" for name, value in dict(values).items())
        say_wrapped(f"hyperparameters{'' if run == '.' else ' of ' + run}: {settings}")


def _sweep(summary: Summary, tags: list[Summary]) -> None:
    runs = summary["sweep"]
    _heading(summary, "event log", counted(len(runs), "run"))
    columns = [
        (part, name)
        for part in ("hparams", "scalars")
        for name in sorted({name for run in runs for name in run[part]})
    ]
    rows = [(run["run"], *(_sweep_cell(run, *column) for column in columns)) for run in runs]
    table([("run", *(name for _, name in columns)), *rows], right=range(1, len(columns) + 1))
    if others := sorted({f"{each['tag']} ({each['kind']})" for each in tags if each["kind"] != "scalar"}):
        say_wrapped(f"also logged: {', '.join(others)}")


def _sweep_cell(run: Summary, part: str, name: str) -> str:
    value = run[part].get(name, "-")
    if not isinstance(value, float):
        return str(value)
    # Two trials may differ only in the last digit of a seed, so hyperparameters are not rounded.
    return f"{value:.5g}" if part == "scalars" else repr(value).removesuffix(".0")


def _snapshot(summary: Summary) -> None:
    elements = summary["elements"] and counted(summary["elements"], "element")
    _heading(summary, f"snapshot version {summary['version']}", counted(summary["shards"], "shard"), elements)
    table((each["path"], each["spec"]) for each in summary["components"])


def _dataset(summary: Summary) -> None:
    _heading(summary, f"TFDS dataset {summary['name']} {summary['version']}", summary["note"])
    table((f"split {name}", counted(count, "example")) for name, count in summary["splits"].items())
    table(
        (each["name"], each["kind"], each["dtype"] + spelled(each["shape"])) for each in summary["features"]
    )
    for path, names in summary["labels"].items():
        say_wrapped(f"{counted(len(names), 'label')} of {path}: {_some(names, 20)}")


def _some(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f", and {len(names) - most:,} more" if len(names) > most else "")


def _fields(summary: Summary) -> None:
    _heading(summary, summary["type"], decimal(summary["bytes"]))
    table((name, counted(count, "value")) for name, count in summary["fields"].items())


def _plain(summary: Summary) -> None:
    _heading(summary, summary["kind"])
    table(item for item in summary.items() if item[0] not in ("path", "kind", "contents", "versions"))


def _contents(summary: Summary, is_all: bool) -> None:
    """List a folder. After the summary of the chief thing in it, that is needed only if it has more."""
    contents, versions = summary["contents"], summary["versions"]
    if is_all:
        served = (
            f"a model to serve, with {counted(len(versions), 'version')} ({', '.join(map(str, versions))})"
        )
        _heading(
            summary,
            served if versions else "folder",
            counted(sum(each["files"] for each in contents), "file"),
        )
    else:
        contents = [each for each in contents if not (each["kind"] == summary["kind"] == "events")]
        if len(contents) == (0 if summary["kind"] == "events" else 1):
            return
        say()
        say("in this folder:")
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


_WRITERS: dict[str, Callable[[Summary], None]] = {
    "weights": _weights,
    "tensors": _tensors,
    "graphs": _model,
    "splits": _dataset,
    "features": _records,
    "columns": _parquet,
    "scalars": _log,
    "components": _snapshot,
    "fields": _fields,
}
