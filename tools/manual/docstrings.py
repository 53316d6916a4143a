"""Adjustments to what Griffe reads from the source, for the pages of the modules. mkdocs.yml names this file."""

import re
import textwrap

import griffe

EXAMPLE = re.compile(r"^( *)>>> .*(?:\n\1.+)*", re.MULTILINE)


class FenceExamples(griffe.Extension):
    """Shows the examples of docstrings as code. Markdown would take `>>>` for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **details: object) -> None:
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(_fenced, obj.docstring.value)


def _fenced(example: re.Match[str]) -> str:
    # Outside a section, Markdown would take an indented fence for the text of a code block.
    is_in_section = re.search(r"^Examples?:", example.string[: example.start()], re.MULTILINE)
    fenced = f"```pycon\n{textwrap.dedent(example[0])}\n```"
    return textwrap.indent(fenced, example[1] if is_in_section else "")


class HidePrivateFields(griffe.Extension):
    """Leaves a dataclass's private fields out of its signature."""

    def on_class(self, *, cls: griffe.Class, **details: object) -> None:
        constructor = cls.members.get("__init__")
        if isinstance(constructor, griffe.Function):
            public = [each for each in constructor.parameters if not each.name.startswith("_")]
            constructor.parameters = griffe.Parameters(*public)


class ShowFetchedOnceAsProperty(griffe.Extension):
    """`fetched_once` makes a cached property. Griffe does not know that decorator, and would show a method."""

    def on_function(self, *, func: griffe.Function, **details: object) -> None:
        if func.parent and any(each.callable_path.endswith(".fetched_once") for each in func.decorators):
            attribute = griffe.Attribute(func.name, annotation=func.returns, docstring=func.docstring)
            attribute.labels.add("property")
            func.parent.set_member(func.name, attribute)


class HidePackageDocstring(griffe.Extension):
    """The docstring of `tfproto` is laid out in columns for help(). Its page has an introduction instead."""

    def on_package(self, *, pkg: griffe.Module, **details: object) -> None:
        pkg.docstring = None
