import os
import shutil

from tests.corpus import ROOT
from tests.programs import run


class Checkout:
    """A scratch copy of the project."""

    def __init__(self, root):
        self.root = root
        ignore = shutil.ignore_patterns("pb", "compat", "__pycache__")
        for name in ("src", "protos", "tools"):
            shutil.copytree(ROOT / name, root / name, ignore=ignore)
        for name in ("build_protos.py", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
            shutil.copy(ROOT / name, root)

    def command(self, *arguments, check=True):
        result = run("build_protos.py", *arguments, cwd=self.root, check=check)
        assert check or result.returncode == 1
        assert "Traceback" not in result.stderr
        return result.stdout + result.stderr

    def python(self, program):
        path = os.pathsep.join([str(self.root / "src"), os.environ.get("PYTHONPATH", "")])
        return run("-c", program, env=os.environ | {"PYTHONPATH": path}).stdout

    def edit(self, name, old, new):
        path = self.root / "protos" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def protos(self):
        return {path: path.read_bytes() for path in (self.root / "protos").rglob("*") if path.is_file()}
