"""Collect the op lists that tfproto.formats.ops ships, each by running a release of TensorFlow.

The file's layout is described where it is read, in tfproto/formats/ops/_releases.py.
"""

import argparse
import gzip
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tfproto.codegen import BuildError
from tools.lock import Lock

_OUTPUT = "src/tfproto/formats/ops/releases.json.gz"
_PROBE = Path(__file__).with_name("probe.py")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Install the last patch of each release named, with uv, and store its op list. "
        "With none named, store that of the installed TensorFlow, which must be the pinned release."
    )
    parser.add_argument(
        "releases", nargs="*", metavar="RELEASE", help="such as 2.4, or `all` for those stored"
    )
    parser.add_argument("--python", help="the Python to install them on (default: one that each supports)")


def run(root: Path, arguments: argparse.Namespace) -> str:
    path = root / _OUTPUT
    stored = _stored_releases(path)
    if not arguments.releases:
        return _store(path, stored, _probe_installed(root))
    releases = list(stored) if arguments.releases == ["all"] else arguments.releases
    commands = [python_with(release, arguments.python) for release in releases]
    return "\n".join(_store(path, stored, _probe(command)) for command in commands)


def python_with(release: str, python: str | None = None) -> list[str]:
    """Return a command that runs Python beside a release's last patch, and leaves nothing installed."""
    number = _number(release)
    # Until 2.1 the plain distribution was the one without GPU support.
    requirements = [f"{'tensorflow' if number < (2, 1) else 'tensorflow-cpu'}=={release}.*"]
    if number < (2, 9):
        requirements += ["protobuf<3.21", "numpy<1.24"]  # These releases did not foresee later breaks.
    if python is None:
        python = "3.7" if number < (2, 2) else "3.8" if number < (2, 12) else "3.11"
    options = ["--quiet", "--no-project", "--isolated", "--no-cache", f"--python={python}"]
    return ["uv", "run", *options, *(f"--with={each}" for each in requirements), "python"]


def _number(release: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*\.(0|[1-9]\d*)", release):
        raise BuildError(f"{release!r} is not a release: name one as in 2.4, without its patch")
    return tuple(map(int, release.split(".")))


def _probe_installed(root: Path) -> dict[str, Any]:
    pinned = Lock.read(root / "protos").sources["tensorflow"]
    remedy = f"pip install {pinned['distribution']}=={pinned['version']}"
    try:
        found = _probe([sys.executable])
    except BuildError as error:
        raise BuildError(f"{error}\nOp signatures exist only in TensorFlow's binary: {remedy}") from None
    if found["version"] != pinned["version"]:
        raise BuildError(f"TensorFlow {found['version']} is not the pinned release: {remedy}")
    return found


def _probe(python: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "probe.json")
        ran = subprocess.run([*python, "-I", _PROBE, output], capture_output=True, text=True)
        if ran.returncode:
            raise BuildError(f"`{' '.join(python)}` could not run TensorFlow:\n{ran.stderr.strip()}")
        return dict(json.loads(output.read_bytes()))


def _stored_releases(path: Path) -> dict[str, dict[str, Any]]:
    """Return the stored releases, each with all its ops."""
    stored = json.loads(gzip.decompress(path.read_bytes())) if path.exists() else {}
    ops: dict[str, str] = {}
    for entry in stored.values():
        entry["ops"] = ops = {name: op for name, op in (ops | entry["ops"]).items() if op}
    return stored


def _store(path: Path, stored: dict[str, dict[str, Any]], found: dict[str, Any]) -> str:
    stored[".".join(found["version"].split(".")[:2])] = found
    differences = {}
    before: dict[str, str] = {}
    for release in sorted(stored, key=_number):
        ops = stored[release]["ops"]
        changed = {name: ops.get(name) for name in sorted(ops | before) if ops.get(name) != before.get(name)}
        differences[release] = stored[release] | {"ops": changed}
        before = ops
    path.write_bytes(gzip.compress(json.dumps(differences, indent=0).encode(), mtime=0))
    return f"Wrote the signatures of {len(found['ops'])} ops of TensorFlow {found['version']}."
