"""The module paths that stored pickles name, and the public modules that now have their classes."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_HOMES = {
    "_errors": "errors",
    "_unknown": "_wire._unknown",
    "_framing": "_wire._framing",
    "_message": "_facade._parser",
    "_delimited": "_facade._delimited",
    "formats.checkpoints._info": "formats.checkpoints",
    "formats.files._found": "formats.files",
    "formats._shared": "formats",
    "formats.events._runs": "formats.events",
    "formats._shared._record_runs": "formats.records",
}


class _Finder:
    """Python asks this last, so it answers only for a module that is gone."""

    def find_spec(self, name: str, *search: object) -> ModuleSpec | None:
        if name.startswith("tfproto.") and name.removeprefix("tfproto.") in _HOMES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = importlib.import_module("tfproto." + _HOMES[module.__name__.removeprefix("tfproto.")])
        vars(module)["__getattr__"] = lambda name: getattr(home, name)


def install() -> None:
    sys.meta_path.append(_Finder())


def publish(namespace: dict[str, Any]) -> None:
    """Make the classes in a package's `__all__` its own, so that new pickles name a path that will not move."""
    for name in namespace["__all__"]:
        if isinstance(value := namespace[name], type) and "._" in value.__module__:
            value.__module__ = namespace["__name__"]
