"""The package as users get it: each way of installing, into a clean environment, used from elsewhere."""

import subprocess
import tarfile
import zipfile

import pytest

from tests.corpus import ROOT
from tests.programs import run

pytestmark = pytest.mark.install


def wheel(root):
    run("-m", "build", "--wheel", root)
    (path,) = root.glob("dist/*.whl")
    names = zipfile.ZipFile(path).namelist()
    assert path.name.endswith("py3-none-any.whl")
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {
        "tfproto",
        "_tfproto_pytest.py",
    }
    assert {"tfproto/py.typed", "tfproto/pb/tensorflow/__init__.pyi"} <= set(names)
    assert "tfproto/pb/_include/tensorflow/core/framework/tensor.proto" in names
    return [path]


def sdist(root):
    run("build_protos.py", cwd=root)
    run("-m", "build", "--sdist", root)
    (path,) = root.glob("dist/*.tar.gz")
    with tarfile.open(path) as archive:
        assert not [name for name in archive.getnames() if "/tfproto/pb/" in name]
    return [path]


def git_url(root):
    for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m test"):
        subprocess.run(["git", *command.split()], cwd=root, check=True, capture_output=True)
    return [f"tfproto @ git+{root.as_uri()}"]


def editable(root):
    return ["--editable", root]


@pytest.mark.parametrize("source", [wheel, sdist, git_url, editable])
def test_the_installed_package_works_with_protobuf_alone(checkout, tmp_path, source, monkeypatch):
    monkeypatch.setenv("CC", "false")  # No compiler, and so no kernel.
    python = tmp_path / "venv/bin/python"
    run("-m", "venv", "--without-pip", tmp_path / "venv")
    install = ["-m", "pip", "--python", python, "install"]
    run(*install, *source(checkout.root))
    for protobuf in ("protobuf", "protobuf==4.25.*"):
        run(*install, protobuf)
        assert '{"name": "NoOp"}' in run(ROOT / "examples/quickstart.py", python=python, cwd=tmp_path).stdout
    assert (
        "tfproto[formats]" in run("-c", "import tfproto.formats.tensors", python=python, check=False).stderr
    )
    assert "tfproto[cli]" in run("-m", "tfproto", python=python, check=False).stderr
