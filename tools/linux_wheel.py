"""Build the Linux wheel, repair it, and check it as a user without a compiler would get it. `tox -e wheel` runs this.

These are cibuildwheel's steps, without its container. So the wheel needs this system's glibc, and is not for release.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run_module(*arguments: str | Path, env: dict[str, str] | None = None) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True, env=env)


def main(work: Path) -> None:
    # `build` makes the wheel from an sdist, so nothing that was compiled in the checkout can get into it.
    run_module("build", "--outdir", work / "built", ROOT)
    run_module("auditwheel", "repair", "--wheel-dir", work / "repaired", *work.glob("built/*.whl"))
    (wheel,) = work.glob("repaired/*manylinux*.whl")

    run_module("venv", "--without-pip", work / "venv")
    python = work / "venv/bin/python"
    no_compiler = os.environ | {"PATH": str(python.parent), "CC": "no-compiler"}
    install = ["install", "--quiet", "--only-binary=:all:", f"{wheel}[formats]"]
    run_module("pip", "--python", python, *install, env=no_compiler)
    for program in ("examples/quickstart.py", "tests/check_installed_wheel.py"):
        subprocess.run([python, ROOT / program], check=True, cwd=work, env=no_compiler)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
