"""No files of the source import one another in a circle, even within a function or only for the type checker."""

import ast
import graphlib

import pytest

from tests.corpus import ROOT

GENERATED = ("tfproto.pb", "tfproto.compat")


def modules_under(root):
    paths = {".".join(path.relative_to(root).with_suffix("").parts): path for path in root.rglob("*.py")}
    return {
        name.removesuffix(".__init__"): path for name, path in paths.items() if not name.startswith(GENERATED)
    }


def imports_of(name, path, modules):
    """Return the modules that a file imports. `from package import module` counts as the module alone."""
    imported = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{name} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                imported.add(submodule if submodule in modules else node.module)
    # The top package gives the message classes when they are first asked for, so any file may import it.
    return imported & modules.keys() - {name, "tfproto"}


def require_no_circle(root):
    modules = modules_under(root)
    graph = {name: imports_of(name, path, modules) for name, path in modules.items()}
    graphlib.TopologicalSorter(graph).prepare()


def test_no_files_import_one_another_in_a_circle():
    require_no_circle(ROOT / "src")


def test_a_circle_through_a_function_would_be_found(tmp_path):
    (tmp_path / "a.py").write_text("import b")
    (tmp_path / "b.py").write_text("def late():\n    from a import name")
    with pytest.raises(graphlib.CycleError):
        require_no_circle(tmp_path)
