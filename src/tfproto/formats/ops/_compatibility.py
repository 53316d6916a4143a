"""Which releases of TensorFlow have what a graph needs."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby, pairwise

from tfproto.formats.ops import _graphs, _releases
from tfproto.formats.ops._graphs import Graph
from tfproto.formats.ops._runtime import Checker, Findings

_NAMED = 4  # A sentence names this many ops or attrs, and counts the rest.
_OBSTACLES = {
    "unknown_op": "{op}",
    "unknown_attr": "{op}'s attr {attr}",
    "version": "the graph's version",
    "unknown_function": "a call to a missing function",
    "invalid_attr": "the value of {op}'s attr {attr}",
    "missing_attr": "{op} without attr {attr}",
}


@dataclass(frozen=True)
class Compatibility:
    """The releases that a graph passes `check` in. `str()` gives the summary.

    Attributes:
        supported: The releases in which `check` finds no problem.
        after_stripping: The others in which it finds none once `strip_default_attrs` has run.
        summary: One sentence that gives both, and what stops the nearest releases that fail.
    """

    supported: list[str]
    after_stripping: list[str]
    summary: str

    def __str__(self) -> str:
        return self.summary


def supported(graph: Graph) -> list[str]:
    """Return the releases in which `check` finds no problem, oldest first.

    The argument is as for `check`.

    Examples:
        >>> from tfproto import GraphDef
        >>> supported(GraphDef(node=[{"name": "none", "op": "DummyMemoryCache"}]))[:2]
        ['2.2', '2.3']
    """
    return compatibility(graph).supported


def compatibility(graph: Graph) -> Compatibility:
    """Check a graph against every release, in little more time than one takes.

    The argument is as for `check`.

    Examples:
        >>> from tfproto import GraphDef
        >>> print(compatibility(GraphDef(node=[{"name": "none", "op": "DummyMemoryCache"}])))
        its ops are in TensorFlow 2.2 to 2...; 2.1 lacks DummyMemoryCache
    """
    checker, shipped = Checker(_graphs.holder(graph)), _releases.by_release()
    passed, after_stripping, failed = [], [], {}
    if checker.faults:
        return Compatibility([], [], "the graph itself is faulty, whatever the release of TensorFlow")
    for name, release in shipped.items():
        mendable = [finding.mendable for finding, _ in checker.check(release.ops, release)]
        if not mendable:
            passed.append(name)
        elif all(mendable) and checker.survives_stripping(release.ops):
            after_stripping.append(name)
        else:
            failed[name] = release

    names = list(shipped)
    if passed:
        clauses = [f"its ops are in TensorFlow {ranges(passed)}"]
    else:
        clauses = [f"its ops are in no release of TensorFlow from {names[0]} to {names[-1]}"]
    if after_stripping:
        clauses.append(f"stripping default attrs adds {ranges(after_stripping)}")
    borders = [pair for pair in pairwise(names) if (pair[0] in failed) != (pair[1] in failed)]
    nearest = {name for pair in borders for name in pair} or {names[-1]}
    for name, release in failed.items():
        if name in nearest:
            clauses.append(f"{name} {_obstacles(checker.check(release.ops, release))}")
    return Compatibility(passed, after_stripping, "; ".join(clauses))


def ranges(chosen: list[str]) -> str:
    runs = [list(run) for inside, run in groupby(_releases.releases(), chosen.__contains__) if inside]
    return " and ".join(run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs)


def _obstacles(findings: Findings) -> str:
    lacks, refuses, mendable = set[str](), set[str](), set[str]()
    for finding, (site, *_) in findings:
        other = "this use of {op}" if site.op else "function {function}"
        group = lacks if finding.kind in ("unknown_op", "unknown_attr") else refuses
        words = _OBSTACLES.get(finding.kind, other).format(attr=finding.attr, **site._asdict())
        (mendable if finding.mendable else group).add(words)
    verbs = {"lacks": lacks if lacks or refuses else mendable, "refuses": refuses}
    return " and ".join(f"{verb} {_some(sorted(names))}" for verb, names in verbs.items() if names)


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
