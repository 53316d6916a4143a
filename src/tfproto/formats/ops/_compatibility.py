"""Which releases of TensorFlow have what a graph needs."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby, pairwise

from tfproto.formats.ops import _graphs, _releases
from tfproto.formats.ops._graphs import Graph
from tfproto.formats.ops._nodes import Located
from tfproto.formats.ops._runtime import Checker

_NAMED = 4  # A sentence names this many ops or attrs, and counts the rest.
_FAULTY = "the graph itself is faulty, whatever the release of TensorFlow"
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
    checker = Checker(_graphs.holder(graph))
    if checker.faults:
        return Compatibility([], [], _FAULTY)
    passed, after_stripping = [], []
    failed: dict[str, list[Located]] = {}
    for name, release in _releases.by_release().items():
        findings = list(checker.check(release.ops, release))
        if not findings:
            passed.append(name)
        elif all(finding.mendable for finding, _ in findings) and checker.survives_stripping(release.ops):
            after_stripping.append(name)
        else:
            failed[name] = findings
    return Compatibility(passed, after_stripping, _summary(passed, after_stripping, failed))


def _summary(passed: list[str], after_stripping: list[str], failed: dict[str, list[Located]]) -> str:
    names = _releases.releases()
    if not passed and not after_stripping and _is_faulty(failed[names[-1]]):
        return _FAULTY
    if passed:
        clauses = [f"its ops are in TensorFlow {ranges(passed)}"]
    else:
        clauses = [f"its ops are in no release of TensorFlow from {names[0]} to {names[-1]}"]
    if after_stripping:
        clauses.append(f"stripping default attrs adds {ranges(after_stripping)}")

    # Only the failing releases next to one that works are explained, or else the newest.
    at_a_border = set()
    for older, newer in pairwise(names):
        if (older in failed) != (newer in failed):
            at_a_border |= {older, newer}
    for name, findings in failed.items():
        if name in (at_a_border or names[-1:]):
            clauses.append(f"{name} {_obstacles(findings)}")
    return "; ".join(clauses)


def _is_faulty(findings: list[Located]) -> bool:
    """Tell whether the newest release has all that a graph uses, and the graph's own edges are at fault."""
    return all(finding.kind in ("dtype", "edge") for finding, _ in findings)


def ranges(chosen: list[str]) -> str:
    """Write some releases as runs, such as "1.15 and 2.4 to 2.9"."""
    runs = []
    for is_chosen, group in groupby(_releases.releases(), key=lambda name: name in chosen):
        if is_chosen:
            first, *rest = group
            runs.append(f"{first} to {rest[-1]}" if rest else first)
    return " and ".join(runs)


def _obstacles(findings: list[Located]) -> str:
    """Say what one release lacks and refuses. Attrs that stripping removes are named only if nothing else is."""
    lacks: set[str] = set()
    refuses: set[str] = set()
    mendable: set[str] = set()
    for finding, sites in findings:
        site = sites[0]
        template = _OBSTACLES.get(finding.kind, "this use of {op}" if site.op else "function {function}")
        words = template.format(attr=finding.attr, op=site.op, function=site.function)
        if finding.mendable:
            mendable.add(words)
        elif finding.kind in ("unknown_op", "unknown_attr"):
            lacks.add(words)
        else:
            refuses.add(words)

    clauses = []
    if lacks or not refuses:
        clauses.append(f"lacks {_some(lacks or mendable)}")
    if refuses:
        clauses.append(f"refuses {_some(refuses)}")
    return " and ".join(clauses)


def _some(names: set[str]) -> str:
    rest = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(sorted(names)[:_NAMED]) + rest
