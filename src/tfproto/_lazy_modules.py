"""The modules of `pb`, which load a name's file only when the name is first used."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# `from tfproto import runtime_v1` would ask for the pool's lock, whose holder may be waiting for this import.
import tfproto.runtime_v1 as runtime_v1
from tfproto import _pool


def on_first_use(
    namespace: dict[str, Any], names: dict[str, tuple[Any, ...]], children: list[str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the `__getattr__` and `__dir__` of a module.

    Args:
        namespace: The module's globals.
        names: For each name, the function of `runtime_v1` that gives its value, and the arguments.
        children: The subpackages.
    """

    def find(name: str) -> Any:
        if name in children:
            return _pool.imported(f"{namespace['__name__']}.{name}")
        if name not in names:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        function, *arguments = names[name]
        with _pool.LOCK:
            namespace[name] = getattr(runtime_v1, function)(*arguments)
        return namespace[name]

    return find, lambda: sorted({*namespace, *names, *children})
