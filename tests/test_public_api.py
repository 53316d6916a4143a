"""Programs are written against the names in public_api.txt, so none is lost by accident.

After adding to the API, run `python -m tests.test_public_api` to record it. To break it on purpose,
where users gain, delete the line and give the upgrade step in CHANGELOG.md.
"""

import importlib
import inspect
import re
import typing
from pathlib import Path

import typer

import tfproto
from tests._facade import every_message
from tfproto._facade import _methods
from tfproto.cli._commands import app
from tfproto.formats.files import TensorSet

PINNED = Path(__file__).with_name("public_api.txt")
FORMATS = [
    "tensors",
    "checkpoints",
    "records",
    "examples",
    "events",
    "snapshots",
    "tfds",
    "models",
    "ops",
    "graphs",
    "files",
]
MODULES = {name: f"tfproto.formats.{name}" for name in FORMATS} | {"serving": "tfproto.serving"}


def callable_lines(name, function):
    """A line for the name, and one for each parameter, so that a new optional parameter breaks nothing."""
    yield name
    parameters = list(inspect.signature(function).parameters.values())
    for position, each in enumerate(parameters):
        place = "*" if each.kind is each.KEYWORD_ONLY else position
        if each.name not in ("self", "cls") and not each.name.startswith("_"):
            yield f"{name}({place}: {each.name}{'' if each.default is each.empty else f'={each.default!r}'})"
    yield f"{name} requires {sum(each.default is each.empty for each in parameters)}"


def object_lines(name, value):
    if not callable(value):
        yield name
        return
    if not isinstance(value, type):
        yield from callable_lines(name, value)
        return
    yield name
    yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:] if issubclass(base, Exception))
    yield from (f"{name}.{field}" for field in inspect.get_annotations(value) if not field.startswith("_"))
    shared = vars(tfproto.MessageOrBuilder) if value in (tfproto.Message, tfproto.Builder) else {}
    if issubclass(value, TensorSet):
        shared = vars(TensorSet)
    for member, item in {**shared, **vars(value)}.items():
        if member == "__init__" or not member.startswith("_"):
            is_function = isinstance(item, classmethod) or inspect.isfunction(item)
            yield from (
                callable_lines(f"{name}.{member}", getattr(value, member))
                if is_function
                else [f"{name}.{member}"]
            )


def current():
    generated = set(tfproto.pb._exports.__all__)
    yield from (f"tfproto.{name}" for name in generated)
    for name in set(tfproto.__all__) - generated - {"pb"}:
        prefix = "" if name in ("Message", "Builder") else "tfproto."
        yield from object_lines(prefix + name, getattr(tfproto, name))
    yield from (f"Builder.{row.name} for {row.needs}" for row in _methods.TABLE)
    for cls in every_message.vendored():
        yield from (
            f"{cls.DESCRIPTOR.full_name} {field.name}={field.number}" for field in cls.DESCRIPTOR.fields
        )
    for format, full_name in MODULES.items():
        module = importlib.import_module(full_name)
        for name in module.__all__:
            yield from object_lines(f"{format}.{name}", getattr(module, name))
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"command {name} {option}" for parameter in command.params for option in parameter.opts)


def test_nothing_public_was_lost_or_added_unrecorded():
    pinned, found = set(PINNED.read_text().splitlines()), set(current())
    assert pinned - found == set(), "this change breaks programs that use tfproto"
    assert found - pinned == set(), "record these with: python -m tests.test_public_api"


def hand_written():
    for module in [tfproto, *map(importlib.import_module, MODULES.values())]:
        for name in set(module.__all__) - set(tfproto.pb._exports.__all__ if module is tfproto else ()):
            yield f"{module.__name__}.{name}", getattr(module, name)


def test_each_function_documents_its_arguments_and_has_an_example():
    lacking = []
    for name, function in hand_written():
        if inspect.isfunction(function):
            doc = function.__doc__ or ""
            lacking += [] if ">>>" in doc else [(name, ">>>")]
            # One sentence may hand the arguments over to a function beside it that documents them.
            if other := re.search(r"arguments? [^.]*as\s+for\s+`(\w+)`", doc):
                doc += getattr(importlib.import_module(name.rpartition(".")[0]), other[1]).__doc__
            for parameter in inspect.signature(function).parameters:
                if f"{parameter}:" not in doc and not (other and f"`{parameter}` " in function.__doc__):
                    lacking.append((name, parameter))
    assert sorted(lacking) == []


def test_the_hints_of_each_function_and_method_resolve():
    resolved = 0
    for _, value in hand_written():
        if isinstance(value, type) and value.__module__.startswith("tfproto.formats"):
            typing.get_type_hints(value)
        members = inspect.getmembers(value) if isinstance(value, type) else [("", value)]
        for name, member in members:
            is_ours = getattr(member, "__module__", "") and member.__module__.startswith("tfproto")
            if inspect.isroutine(member) and is_ours and (name == "__init__" or not name.startswith("_")):
                function = getattr(member, "func", member)  # From 3.13, a cached property gets this far.
                resolved += bool(typing.get_type_hints(function))
    assert resolved > 100


if __name__ == "__main__":
    pinned = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("\n".join(sorted({*pinned, *current()})) + "\n")
