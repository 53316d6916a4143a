"""build_protos.py, in a copy of the whole project."""

import pytest

from tests.corpus import FIXTURES
from tools.lock import Lock

BUNDLE = "tensorflow/core/protobuf/tensor_bundle.proto"
SHARDS = "  int32 num_shards = 1;\n"


def test_a_new_field_needs_only_a_rebuild(checkout):
    added = '  // Says """ and \\N{ here.\n  repeated string notes = 9;\n  bool from = 10;\n'
    checkout.edit(BUNDLE, SHARDS, SHARDS + added)
    assert f"{BUNDLE} differs from the lock" in checkout.command("check", check=False)
    assert "added field tensorflow.BundleHeaderProto.notes = 9" in checkout.command("vendor", "protos")

    header = "tfproto.BundleHeaderProto.new_builder().add_notes('a').set_from(True).build()"
    assert checkout.python(f"import tfproto; print({header}.to_bytes())") == repr(b"\x4a\x01a\x50\x01") + "\n"
    stub = (checkout.root / "src/tfproto/pb/tensorflow/__init__.pyi").read_text()
    compile(stub, "stub", "exec", dont_inherit=True)
    assert "def add_all_notes(" in stub and "N{ here." in stub


def test_a_protoc_error_shows_file_and_line(checkout):
    checkout.edit(BUNDLE, SHARDS, "  int32 num_shards 1;\n")
    line = (checkout.root / "protos" / BUNDLE).read_text().splitlines().index("  int32 num_shards 1;") + 1
    assert f"{BUNDLE}:{line}:" in checkout.command(check=False)


@pytest.mark.install
def test_an_older_release_works_and_the_pinned_one_restores_every_byte(checkout):
    before, sources = checkout.protos(), Lock.read(checkout.root / "protos").sources
    assert "stale" in checkout.command("check", check=False)
    assert "removed enum value tensorflow.DataType.DT_INT2" in checkout.command(
        "vendor", "--tensorflow", "2.15.1"
    )
    program = f"""
import importlib, pkgutil, tfproto.formats, tfproto.cli, tfproto.serving
from tfproto.formats import checkpoints, tensors
for module in pkgutil.walk_packages(tfproto.formats.__path__, "tfproto.formats."):
    importlib.import_module(module.name)
assert dict(checkpoints.open({str(FIXTURES / "checkpoints/v2_sharded/model")!r}))
print(tensors.to_numpy(tensors.from_numpy([1], "float8_e5m2")).dtype)
try:
    tensors.to_numpy(tfproto.TensorProto(dtype=31))
except tfproto.UnsupportedError as error:
    print(error)
"""
    assert checkout.python(program).startswith("float8_e5m2\nunknown dtype 31")
    pinned = [f"--{key}={source['version']}" for key, source in sources.items() if "version" in source]
    checkout.command("vendor", *pinned)
    assert checkout.protos() == before
    checkout.command("check")
