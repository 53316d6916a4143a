"""The kernel is compiled where it can be, and is never needed."""

import os
import tarfile
import zipfile

import pytest

from tests.corpus import ROOT
from tests.programs import run
from tools import kernel

KERNEL = "src/tfproto/_kernel"
PROGRAM = """
from tfproto import formats
from tfproto.formats import examples
print(formats.compiled, examples.to_dict(examples.from_dict({"x": -1}).to_bytes())["x"])
"""


def state(folder, **variables):
    """Tell whether the package in a folder uses the kernel, and check that it works."""
    environment = os.environ | {"PYTHONPATH": str(folder), "TFPROTO_NO_KERNEL": ""} | variables
    compiled, value = run("-c", PROGRAM, env=environment).stdout.split()
    assert value == "[-1]"
    return compiled == "True"


@pytest.mark.skipif(os.name != "posix", reason="CC names the compiler only on POSIX")
@pytest.mark.install
@pytest.mark.parametrize("compiler", ["/no/such/compiler", "false"])
def test_without_a_working_compiler_the_wheel_stays_pure(tmp_path, monkeypatch, capsys, compiler):
    (tmp_path / KERNEL).mkdir(parents=True)
    (tmp_path / KERNEL / "_loops.pyx").write_text("FINGERPRINT = 0")
    rules = (ROOT / KERNEL / "_fingerprint.py").read_text()
    (tmp_path / KERNEL / "_fingerprint.py").write_text(rules + "PACKAGES = ()")
    monkeypatch.setenv("CC", compiler)
    kernel.compile_kernel(tmp_path, build_data := {"artifacts": []})
    assert build_data == {"artifacts": []}
    assert compiler in capsys.readouterr().err


@pytest.mark.install
def test_a_wheel_from_the_sdist_has_the_kernel_and_a_stale_or_broken_one_is_ignored(checkout, tmp_path):
    (checkout.root / KERNEL / "_loops.cpython-39-other.so").write_bytes(b"from another build")
    run("-m", "build", "--no-isolation", "--skip-dependency-check", checkout.root)
    (sdist,), (wheel,) = (checkout.root.glob(f"dist/*.{ending}") for ending in ("tar.gz", "whl"))
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if name.endswith((".so", ".pyd"))]
    assert not wheel.name.endswith("none-any.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    folder = site / "tfproto/_kernel"
    (module,) = [path for path in folder.iterdir() if path.suffix in (".so", ".pyd")]

    assert state(site) and not state(site, TFPROTO_NO_KERNEL="1")
    source = (folder / "cursor.pxi").read_bytes()
    (folder / "cursor.pxi").write_bytes(source + b"\n")
    assert not state(site)
    (folder / "cursor.pxi").write_bytes(source)
    module.write_bytes(b"not a library")
    assert not state(site)
