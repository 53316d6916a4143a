"""A program that PyInstaller freezes, with nothing but the hook that the installed package brings."""

import os
import subprocess

import pytest

from tests.programs import run

pytestmark = pytest.mark.install

PROGRAM = """
import pathlib, sys
import tfproto
from tfproto.compat.tensorflow_serving.apis import predict_pb2
from tfproto import formats
from tfproto.formats import ops, tensors

assert sys.frozen
assert tfproto.pb.xla.HloModuleProto(name="a").to_bytes() == b"\\n\\1a"
assert tfproto.find_message("tensorflow.eager.EnqueueRequest")(context_id=1).context_id == 1
assert tfproto.BatchingParameters.from_text("max_batch_size { value: 2 }").max_batch_size.value == 2
assert predict_pb2.PredictRequest is tfproto.PredictRequest
assert "MatMul" in {op.name for op in ops.registry().op}
assert tensors.from_numpy(1, "bfloat16").tensor_content == b"\\x80\\x3f"
assert pathlib.Path(tfproto.get_include(), "xla/xla_data.proto").is_file()
print(formats.compiled)
"""
# Optional imports lead to these if they are installed, and freezing them takes minutes.
UNUSED = "fsspec upath pandas pyarrow grpc pytest hypothesis setuptools Cython rich pydantic yaml psutil"
UNUSED += " array_record dask huggingface_hub imagecodecs aiohttp paramiko"


def test_a_frozen_program_has_what_is_loaded_on_first_use(checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0")  # The kernel has to be there, but need not be fast.
    target = tmp_path / "site"
    run("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", target, checkout.root)
    environment = os.environ | {"PYTHONPATH": str(target), "PYINSTALLER_CONFIG_DIR": str(tmp_path / "cache")}
    options = {"cwd": tmp_path, "env": environment}
    compiled = run("-c", "import tfproto.formats as f; print(f.compiled)", **options).stdout

    (tmp_path / "program.py").write_text(PROGRAM)
    run(
        "-m", "PyInstaller", "program.py", *(f"--exclude-module={name}" for name in UNUSED.split()), **options
    )
    frozen = subprocess.run([tmp_path / "dist/program/program"], capture_output=True, text=True, env={})
    assert frozen.stdout == compiled, frozen.stderr
