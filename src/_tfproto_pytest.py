"""The pytest plugin, which shows where two messages differ when `assert a == b` fails.

pytest imports this in every run, so it is outside the package, whose import would bring in protobuf.
"""

import sys
from typing import Any

_SHOWN = 100


def pytest_assertrepr_compare(op: str, left: Any, right: Any) -> list[str] | None:
    tfproto = sys.modules.get("tfproto")
    if op != "==" or tfproto is None:
        return None
    try:
        return _explain(tfproto, left, right)
    except Exception:
        # This is somebody else's test run, where `tfproto` may be a mock, or the other side no message at all.
        # An error here would take the place of their failure, so pytest is left to report it in its own way.
        return None


def _explain(tfproto: Any, left: Any, right: Any) -> list[str] | None:
    if not isinstance(left, tfproto.Message) and not isinstance(right, tfproto.Message):
        return None
    differences = tfproto.diff(left, right)
    names = [f"{type(side).__module__}.{type(side).__qualname__}" for side in (left, right)]
    lines = [f"{type(left).__qualname__}(...) == {type(right).__qualname__}(...)"]
    if type(left) is not type(right):
        lines.append(f"A {names[0]} never equals a {names[1]}, whatever they hold.")
    elif not differences:
        lines.append("No value differs, but == tells apart NaNs, or two encodings of the same contents.")
    if differences:
        lines += [f"Differences ({len(differences):,}), left -> right:", *map(str, differences[:_SHOWN])]
    if len(differences) > _SHOWN:
        lines.append("tfproto.diff() gives the rest.")
    return lines
