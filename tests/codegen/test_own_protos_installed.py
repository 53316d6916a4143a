"""The generator as a user has it: the wheel alone, in a clean environment, on other projects' real schemas."""

import os
import shutil
from pathlib import Path

import pytest

from tests.checkout import Checkout
from tests.codegen.test_own_protos import ANSWERS, HERE, OWN
from tests.programs import run
from tools import wheels
from tools.render import render

pytestmark = pytest.mark.install
MYPY = ["-m", "mypy", "--strict", "--python-executable=venv/bin/python", "--explicit-package-bases"]


class Environment:
    def __init__(self, folder):
        self.folder = folder
        run("-m", "venv", "--without-pip", folder / "venv")

    def install(self, *requirements):
        self.run(
            "-m", "pip", "--python", self.folder / "venv/bin/python", "install", *requirements, outer=True
        )

    def run(self, *arguments, outer=False):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        python = {} if outer else {"python": self.folder / "venv/bin/python"}
        return run(*arguments, cwd=self.folder, env=variables, **python).stdout


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    root = Checkout(tmp_path_factory.mktemp("build") / "checkout").root
    run("-m", "build", "--wheel", root)
    (wheel,) = root.glob("dist/*.whl")
    environment = Environment(tmp_path_factory.mktemp("user"))
    environment.install(f"{wheel}[codegen,types]", "types-grpcio")
    environment.install("--no-deps", "--target=theirs", "tensorflow-metadata", "googleapis-common-protos")
    shutil.rmtree(root)
    return environment


def test_a_service_compiles_passes_mypy_and_answers(user):
    user.run("-m", "tfproto.codegen", OWN / "acme", "-I", OWN, "--out", ".")
    shutil.copy(HERE / "typed_server.py", user.folder)
    user.run(*MYPY, "typed_server.py", "acme", outer=True)
    assert user.run("typed_server.py") == ANSWERS


def test_google_api_http_beside_its_own_package(user):
    Path(user.folder, "routed.proto").write_text("""syntax = "proto3";
        import "google/api/annotations.proto";
        import "tensorflow/core/framework/tensor.proto";
        service Routed {
          rpc Get(tensorflow.TensorProto) returns (tensorflow.TensorProto) { option (google.api.http).post = "/v1"; }
        }""")
    user.run("-m", "tfproto.codegen", "routed.proto", "-I.", "-Itheirs", "--out=.")
    user.run("-c", "import routed_pb2_grpc")
    program = """
import sys; sys.path.append("theirs")
from google.api import annotations_pb2
import routed_pb2
print(routed_pb2.DESCRIPTOR.services_by_name["Routed"].methods[0].GetOptions().Extensions[annotations_pb2.http].post)
"""
    assert user.run("-c", program) == "/v1\n"


def test_tensorflow_metadatas_schemas_parse_what_it_writes(user):
    # Its wheel has only modules, so the .proto files are written back from their descriptors.
    for module in (user.folder / "theirs/tensorflow_metadata").rglob("*_pb2.py"):
        file = wheels.embedded_descriptor(module.name, module.read_bytes())
        source = user.folder / "sources" / file.name
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(render(file, {}))
    user.run("-m", "tfproto.codegen", "sources", "-I", "sources", "--out", "ours")
    fill = """
import sys; sys.path.insert(0, {!r})
from tensorflow_metadata.proto.v0 import anomalies_pb2, metric_pb2, problem_statement_pb2, schema_pb2, statistics_pb2
"""
    write = """
schema = schema_pb2.Schema(feature=[{"name": "age", "type": schema_pb2.INT, "int_domain": {"min": 0}}])
open("schema.pb", "wb").write(schema.SerializeToString())
"""
    user.run("-c", fill.format("theirs") + write)
    read = 'import tfproto; print(tfproto.load("schema.pb", schema_pb2.Schema).to_dict())'
    expected = {"feature": [{"name": "age", "type": "INT", "int_domain": {"min": 0}}]}
    assert user.run("-c", fill.format("ours") + read) == f"{expected}\n"
    shutil.copytree(user.folder / "ours", user.folder, dirs_exist_ok=True)
    user.run(*MYPY, "tensorflow_metadata", outer=True)
