"""Compile the optional kernel and each module that has a .pxd file. In a checkout: `python -m tools.kernel`."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

PACKAGE = "src/tfproto"

# Without `overflowcheck`, arithmetic that leaves a C type's range would give wrong numbers silently.
# The annotations are for mypy; the C types come from the .pxd file.
_DIRECTIVES_FOR_PYTHON = {
    "language_level": 3,
    "annotation_typing": False,
    "infer_types": True,
    "overflowcheck": True,
    "binding": False,
    "auto_pickle": False,
    "freethreading_compatible": True,
}

# setuptools knows each platform's compiler. It runs in a process of its own, as it may exit or change globals.
_SETUP = """
import json, os, sys
from Cython.Build import cythonize
from setuptools import Extension, setup

modules, fingerprint, flags = json.loads(sys.argv[1])
extensions = []
for name, source, directives in modules:
    extension = Extension(
        name,
        [source],
        define_macros=[("TFPROTO_FINGERPRINT", f"{fingerprint}UL")] if source.endswith(".pyx") else [],
        extra_compile_args=flags if sys.platform == "win32" else ["-O3", "-g0", *flags],
        extra_link_args=flags,
    )
    extensions += cythonize(extension, quiet=True, compiler_directives=directives)
jobs = str(os.cpu_count() or 1)
setup(ext_modules=extensions, packages=[], script_args=["-q", "build_ext", "--build-lib", ".", "--parallel", jobs])
"""


class CompileError(Exception):
    """There is no C compiler, or it failed."""


def compile_package(package: Path, flags: Sequence[str] = ()) -> list[Path]:
    """Compile the code in a folder `tfproto`, put the modules where it looks for them, and return those."""
    if sys.byteorder != "little" or sys.implementation.name != "cpython":
        raise CompileError("it needs CPython on a little-endian machine")
    rules = runpy.run_path(str(package / "_kernel/_fingerprint.py"))
    suffix = sysconfig.get_config_var("EXT_SUFFIX")

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary, "tfproto")
        modules = []
        targets = {}  # Where each compiled module goes, by where the compiler leaves it.
        for name in ("_kernel", *rules["PACKAGES"]):
            _copy_sources(package / name, work, name, rules["sources"](package / name))
            target = package / name if name == "_kernel" else Path(rules["compiled_folder"](package / name))
            for source in [*(work / name).glob("*.pyx"), *(work / name).glob("*.pxd")]:
                modules.append(_module(source.relative_to(temporary)))
                targets[source.with_name(source.stem + suffix)] = target

        job = json.dumps([modules, rules["fingerprint"](work / "_kernel"), list(flags)])
        command = [sys.executable, "-c", _SETUP, job]
        done = subprocess.run(command, cwd=temporary, capture_output=True, text=True, errors="replace")
        if done.returncode or not all(module.exists() for module in targets):
            raise CompileError(done.stdout + done.stderr)
        installed = [_install(module, target) for module, target in targets.items()]

    for name in rules["PACKAGES"]:
        for folder in (package / name).glob("_compiled/*"):
            if folder not in targets.values():
                shutil.rmtree(folder, ignore_errors=True)
    return installed


def _copy_sources(folder: Path, work: Path, name: str, sources: list[str]) -> None:
    """Copy a package's sources. Cython tells a module's name by the `__init__.py` files above it."""
    (work / name).mkdir(parents=True, exist_ok=True)
    for parent in (Path(name), *Path(name).parents):
        (work / parent / "__init__.py").touch()
    for source in sources:
        shutil.copy(folder / source, work / name)


def _module(path: Path) -> tuple[str, str, dict[str, Any]]:
    """Return the name, source and Cython directives of the module that a .pyx or .pxd file stands for."""
    name = ".".join(path.with_suffix("").parts)
    if path.suffix == ".pyx":
        return name, str(path), {}  # Its first line has its directives.
    return name, str(path.with_suffix(".py")), _DIRECTIVES_FOR_PYTHON


def _install(module: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    # Writing over a module would crash the processes that have it loaded.
    draft = folder / f"{os.getpid()}{module.name}"
    shutil.copy(module, draft)
    return draft.replace(folder / module.name)


def compile_kernel(root: Path, build_data: dict[str, Any]) -> None:
    """Add the compiled modules to a wheel, and tag it for this platform. If that fails, the wheel stays pure Python.

    They are put among their sources, where an editable install finds them too.
    """
    try:
        modules = compile_package(root / PACKAGE)
    except (CompileError, OSError) as error:
        print(f"tfproto will work without its compiled kernel, which was not built: {error}", file=sys.stderr)
        return
    build_data["artifacts"] += [f"/{module.relative_to(root).as_posix()}" for module in modules]
    build_data.update(pure_python=False, infer_tag=True)


if __name__ == "__main__":
    try:
        print(*compile_package(Path(__file__).resolve().parents[1] / PACKAGE), sep="\n")
    except CompileError as error:
        sys.exit(str(error))
