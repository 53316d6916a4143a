"""Compile the optional kernel. `python -m tools.kernel` does so in a checkout."""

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

FOLDER = "src/tfproto/_kernel"

# setuptools knows each platform's compiler. It runs in a process of its own, as it may exit or change globals.
_SETUP = """
import sys
from Cython.Build import cythonize
from setuptools import Extension, setup

fingerprint, *flags = sys.argv[1:]
extension = Extension(
    "_loops",
    ["_loops.pyx"],
    define_macros=[("TFPROTO_FINGERPRINT", fingerprint + "UL")],
    extra_compile_args=flags if sys.platform == "win32" else ["-O3", "-g0", *flags],
    extra_link_args=flags,
)
setup(ext_modules=cythonize(extension, quiet=True), script_args=["-q", "build_ext", "--build-lib", "."])
"""


class CompileError(Exception):
    """There is no C compiler, or it failed."""


def compile_into(sources: Path, target: Path, flags: Sequence[str] = ()) -> Path:
    """Compile the kernel in the folder `sources`, and return the module, which is put in the folder `target`."""
    if sys.byteorder != "little" or sys.implementation.name != "cpython":
        raise CompileError("it needs CPython on a little-endian machine")
    name = "_loops" + sysconfig.get_config_var("EXT_SUFFIX")
    fingerprint = runpy.run_path(str(sources / "_fingerprint.py"))["fingerprint"](sources)
    with tempfile.TemporaryDirectory() as folder:
        for source in [*sources.glob("*.pyx"), *sources.glob("*.pxi")]:
            shutil.copy(source, folder)
        command = [sys.executable, "-c", _SETUP, str(fingerprint), *flags]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode or not Path(folder, name).exists():
            raise CompileError(done.stdout + done.stderr)
        # Writing over a module would crash the processes that have it loaded.
        draft = target / f"{os.getpid()}{name}"
        shutil.copy(Path(folder, name), draft)
        return draft.replace(target / name)


def compile_kernel(root: Path, build_data: dict[str, Any]) -> None:
    """Add the kernel to a wheel, and tag it for this platform. If that fails, the wheel stays pure Python.

    The module is put beside its sources, where an editable install finds it too.
    """
    try:
        module = compile_into(root / FOLDER, root / FOLDER)
    except (CompileError, OSError) as error:
        print(f"tfproto will work without its compiled kernel, which was not built: {error}", file=sys.stderr)
        return
    build_data["artifacts"].append(f"/{FOLDER}/{module.name}")
    build_data.update(pure_python=False, infer_tag=True)


if __name__ == "__main__":
    _folder = Path(__file__).resolve().parents[1] / FOLDER
    try:
        print(compile_into(_folder, _folder))
    except CompileError as error:
        sys.exit(str(error))
