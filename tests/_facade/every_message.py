"""All the vendored messages, reached through their public names."""

import functools
import importlib
import pkgutil

from google.protobuf.message import Message

import tfproto.pb


def modules():
    found = pkgutil.walk_packages(tfproto.pb.__path__, "tfproto.pb.")
    return [importlib.import_module(each.name) for each in found if each.ispkg]


def _with_nested(cls):
    yield cls
    for nested in cls.DESCRIPTOR.nested_types:
        if not nested.GetOptions().map_entry:
            yield from _with_nested(getattr(cls, nested.name))


@functools.cache
def classes():
    tops = (getattr(module, name) for module in modules() for name in module.__all__)
    tops = (top for top in tops if isinstance(top, type) and issubclass(top, Message))
    return {cls.DESCRIPTOR.full_name: cls for top in tops for cls in _with_nested(top)}


def vendored():
    return [cls for name, cls in classes().items() if not name.startswith("google.")]
