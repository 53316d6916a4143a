"""The module paths that stored pickles name, and the public modules that now have their classes."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, ForwardRef

_HOMES = {
    "_errors": "errors",
    "_unknown": "_wire._unknown",
    "_framing": "_wire._framing",
    "_message": "_facade._parser",
    "_delimited": "_facade._delimited",
    "formats.checkpoints._info": "formats.checkpoints",
    "formats.files._found": "formats.files",
    "formats._shared": "formats",
    "formats.tfds._values": "formats.tfds._old_pickles",
    "formats.events._runs": "formats.events",
    "formats._shared._record_runs": "formats.records",
}
_RENAMED = {"_restore_named_tuple": "named_tuple"}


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
    """Make the classes in a package's `__all__` its own, so that new pickles name a path that will not move.

    Old pickles name its private modules, so each of those now answers for every public name of the package.
    """
    package, public = namespace["__name__"], {name: namespace[name] for name in namespace["__all__"]}

    def find(name: str) -> Any:
        if (name := _RENAMED.get(name, name)) not in public:
            raise AttributeError(f"no attribute {name!r} in this module of {package}")
        return public[name]

    for name, value in namespace.items():
        if isinstance(value, ModuleType) and value.__name__ == f"{package}.{name}" and name[0] == "_":
            vars(value).setdefault("__getattr__", find)
    for value in public.values():
        if isinstance(value, type) and "._" in value.__module__:
            for name, hint in getattr(value, "__annotations__", {}).items():  # Their names stay behind.
                if isinstance(text := getattr(hint, "__forward_arg__", hint), str):
                    value.__annotations__[name] = ForwardRef(text, module=value.__module__, is_class=True)
            value.__module__ = package
