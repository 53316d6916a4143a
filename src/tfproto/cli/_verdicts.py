"""Print what `verify`, `check` and `convert` have found or done."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from tfproto.cli._failures import sentence
from tfproto.cli._terminal import counted, say, say_wrapped, warn
from tfproto.errors import Error
from tfproto.formats import files, ops

Verdict = dict[str, Any]
Checked = tuple[list[str], list[ops.Problem], ops.Compatibility]
"""One graph's tags, its problems in the chosen runtime, and the releases that have its ops."""


def of_verification(result: files.Verification) -> Verdict:
    skipped = result.reasons.keys()
    read = [found for found in result.found if found.kind and not skipped >= {*found.files, found.path}]
    return {
        "path": "-" if result.path == files.STDIN else result.path,
        "checked": [{"path": _place(found), "kind": str(found.kind)} for found in read],
        "ok": result.ok,
        "faults": list(map(_of_fault, result.faults)),
        "files": len(result.checked),
        "skipped": [{"path": file, "reason": reason} for file, reason in result.reasons.items()],
    }


def _of_fault(fault: Error | OSError) -> Verdict:
    facts = {"error": type(fault).__name__, "message": sentence(fault)}
    if isinstance(fault, Error):
        return facts | {"path": fault.path, "index": fault.index, "offset": fault.offset}
    return facts | {"path": fault.filename, "index": None, "offset": None}


def _place(found: files.Found) -> str:
    """A SavedModel or snapshot is listed by the file that makes its folder one."""
    marks = ("saved_model.pb", "saved_model.pbtxt", "snapshot.metadata")
    return next((file for file in found.files if file.endswith(marks)), found.path)


def write_verification(verdict: Verdict) -> None:
    path, faults, skipped = verdict["path"], verdict["faults"], verdict["skipped"]
    if not (verdict["files"] or faults) and [each["path"] for each in skipped] == [path]:
        say(f"{path}: skipped ({skipped[0]['reason']})")
        return
    facts = [f"{counted(verdict['files'], 'file')} checked"]
    if faults or verdict["files"]:
        facts.insert(0, counted(len(faults), "fault") if faults else "ok")
    if skipped:
        facts.append(f"{len(skipped):,} skipped")
    say(f"{path}: {', '.join(facts)}")
    for fault in faults:
        say(f"  {fault['message'].removeprefix(path + ': ')}")
    for each in skipped:
        say(f"  skipped {each['path']} ({each['reason']})")


def of_check(path: str, graphs: list[Checked], scope: tuple[list[str], list[str]]) -> Verdict:
    problems = [asdict(problem) | {"tags": tags} for tags, found, _ in graphs for problem in found]
    releases = [
        {"tags": tags, "supported": each.supported, "after_stripping": each.after_stripping}
        for tags, _, each in graphs
    ]
    return {
        "path": path,
        "ok": not problems,
        "problems": problems,
        "supported": [
            release for release in ops.releases() if all(release in each["supported"] for each in releases)
        ],
        "graphs": releases,
        "checked": scope[0],
        "not_checked": scope[1],
    }


def write_check(path: str, graphs: list[Checked], scope: tuple[list[str], list[str]], runtime: str) -> None:
    for tags, problems, compatibility in graphs:
        mendable = sum(problem.mendable for problem in problems)
        verdict = counted(len(problems), "problem") if problems else "ok"
        name = f"{path} ({','.join(tags)})" if len(graphs) > 1 else path
        say(f"{name}: {verdict} for {runtime}" + (f", {mendable:,} mendable" if mendable else ""))
        for problem in problems:
            say(f"  {' in '.join(filter(None, [problem.node, problem.function])) or 'the graph'}")
            say_wrapped(problem.message, "    ")
        say_wrapped(str(compatibility))
    say_wrapped(f"checked: {', '.join(scope[0])}")
    say_wrapped(f"not checked: {', '.join(scope[1])}")


def write_conversion(written: files.Conversion) -> None:
    """This goes to stderr, since the data may have gone to stdout."""
    for loss in written.lost:
        warn(loss)
    format = f"{written.format.upper()} checkpoint" if written.format in ("v1", "v2") else written.format
    compression = f", {written.compression.lower()}" if written.compression else ""
    count = counted(written.count, written.unit)
    warn(f"wrote {count} to {written.path} ({format}{compression})")
