"""What the generated modules in `pb` call to get their classes, enums and service stubs."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from tfproto import _pool
from tfproto._facade import _services
from tfproto.pb._descriptors import FILES

_pool.load(FILES)


def message(full_name: str) -> Any:
    return _pool.CLASSES[full_name]


def enum(full_name: str) -> EnumTypeWrapper:
    return EnumTypeWrapper(_pool.POOL.FindEnumTypeByName(full_name))


def stub(full_name: str) -> type:
    return _services.stub_class(_pool.POOL.FindServiceByName(full_name))


def subpackages(package: str, children: list[str]) -> Callable[[str], ModuleType]:
    """Return a module `__getattr__` that imports a subpackage on first use."""

    def find(name: str) -> ModuleType:
        if name not in children:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    return find
