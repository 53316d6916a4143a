import ast
import enum
import inspect
import json
import keyword
import re
import sys
from pathlib import Path
from unittest import mock

import pytest

import tfproto
from tests._facade import every_message
from tests.programs import run

PROGRAM = """\
from typing import Any
import grpc
from tfproto import BundleHeaderProto, OpDef, OpList, VersionDef, read_delimited
from tfproto import PredictionServiceStub, PredictRequest, PredictResponse
header: BundleHeaderProto = (
    BundleHeaderProto.new_builder().set_num_shards(2).set_endianness(BundleHeaderProto.BIG)
    .set_version(VersionDef.new_builder().set_producer(1)).clone().build()
)
ops: OpList = OpList.new_builder().add_op(OpDef(name="Add")).add_op(0, OpDef.new_builder()).build()
name: str = ops.to_builder().op_builder(0).set_name("Abs").name + OpList.parse_from(b"").op[0].name
names: list[str] = [op.name for op in read_delimited("ops.bin", OpDef)]
def call(channel: grpc.Channel) -> PredictResponse:
    return PredictionServiceStub(channel).Predict(PredictRequest(), timeout=1)
async def acall(channel: grpc.aio.Channel) -> PredictResponse:
    return await PredictionServiceStub(channel).Predict(PredictRequest(), timeout=1)
from tfproto import DT_FLOAT, Builder, DataType, Message, ModelSpec, NodeDef, TensorProto
from tfproto.compat.tensorflow.core.framework import tensor_pb2, types_pb2
from tfproto.compat.tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc
dt: DataType = DataType(TensorProto(dtype=DT_FLOAT).dtype)
number: types_pb2.DataType.ValueType = types_pb2.DataType.Value(dt.name)
def size(message: Message, builder: Builder[OpDef]) -> int:
    return message.serialized_size() + len(builder.build().name) + len(message.to_dict())
size(header, OpDef.new_builder({"name": "Add"}).set_deprecation({"version": 1}))
spec: ModelSpec = ModelSpec.new_builder().set_version(3).build().default_instance_for_type()
shape: int = NodeDef.from_dict({}).attr_or_throw("T").type
name = OpList().to_builder().op_builder_list()[0].name
def old_script(channel: grpc.Channel) -> bool:
    request = predict_pb2.PredictRequest()
    request.inputs["x"].CopyFrom(tensor_pb2.TensorProto(dtype=types_pb2.DT_FLOAT))
    request.inputs["x"].dtype = types_pb2.DT_INT32
    return prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 1.0).HasField("model_spec")
from tfproto import LoggingRequest, ResourceHandleProto
logs: LoggingRequest = LoggingRequest.new_builder().clear_().set_clear(True).build()
number = ResourceHandleProto().hash_code_() + ResourceHandleProto().hash_code
import numpy as np
from tfproto import AttrValue, TensorShapeProto
sizes: tuple[int | None, ...] | None = TensorShapeProto.from_python([None, 3]).to_python()
node = NodeDef.new_builder().set_input(["a"]).set_input(0, "b").put_attr("T", np.dtype("f")).put_attr("n", 1)
node.put_all_attr({"padding": "SAME", "strides": (1, 2), "T": DT_FLOAT, "b": True}).set_attr({"f": [0.5]})
AttrValue.from_python([TensorShapeProto()]).to_builder().set_shape(None).set_shape((None, 3)).set_type(np.float32)
if AttrValue().WhichOneof("value") == "list" and AttrValue().HasField("value"):
    NodeDef().ClearField("input")
NodeDef().HasField("input")  # wrong
NodeDef().ClearField("inptu")  # wrong
AttrValue().WhichOneof("kind")  # wrong
NodeDef().WhichOneof("value")  # wrong
node.put_attr("T", None)  # wrong
node.set_input([1])  # wrong
TensorShapeProto.from_python([1.5])  # wrong
dt = BundleHeaderProto.BIG  # wrong
types_pb2.DT_FLAOT  # wrong
size(header, OpList.new_builder())  # wrong
def misuse(channel: grpc.Channel) -> Any:
    return PredictionServiceStub(channel).Predict(OpDef())  # wrong
BundleHeaderProto.new_builder().set_num_shards("2")  # wrong
BundleHeaderProto.new_builder().set_version(OpDef.new_builder())  # wrong
BundleHeaderProto.new_builder().set_num_shard(2)  # wrong
OpList.new_builder().merge_from(OpDef())  # wrong
print(header.num_shard)  # wrong
op: OpDef = OpList.new_builder().build()  # wrong
"""
WRONG = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}


def test_mypy_follows_a_chain_and_rejects_mistakes(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    output = run("-m", "mypy", "--strict", "program.py", cwd=tmp_path, check=False).stdout
    assert set(map(int, re.findall(r"program\.py:(\d+): error", output))) == WRONG, output


@pytest.mark.install
def test_pyright_follows_a_chain_and_rejects_mistakes(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    result = run(
        "-m",
        "pyright",
        "--outputjson",
        "--pythonpath",
        sys.executable,
        "program.py",
        cwd=tmp_path,
        check=False,
    )
    errors = [each for each in json.loads(result.stdout)["generalDiagnostics"] if each["severity"] == "error"]
    assert {error["range"]["start"]["line"] + 1 for error in errors} == WRONG, errors


def declared(node):
    """The public names in the body of a stub's module or class."""
    found = {}
    for child in node.body:
        if isinstance(child, (ast.ClassDef, ast.FunctionDef)):
            found.setdefault(child.name, []).append(child)
        elif isinstance(child, (ast.AnnAssign, ast.Assign)):
            found[(child.target if isinstance(child, ast.AnnAssign) else child.targets[0]).id] = [child]
    return {name: nodes for name, nodes in found.items() if not name.startswith("_")}


def public(names):
    return {name for name in names if not name.startswith("_")}


def compare(node, cls):
    members = declared(node)
    if issubclass(cls, enum.Enum):
        values = {name: ast.literal_eval(child.value) for name, (child,) in members.items()}
        assert values == {
            name: value for name, value in cls.__members__.items() if not keyword.iskeyword(name)
        }
        return
    if not issubclass(cls, tfproto.Message):  # A client has its calls once it has a channel.
        assert set(members) == public(vars(cls(mock.Mock()) if cls.__name__.endswith("Stub") else cls))
        return
    methods = declared(members["Builder"][0])
    assert set(methods) == public(vars(cls.Builder)) - {"DESCRIPTOR", *keyword.kwlist}
    assert issubclass(cls.Builder, tfproto.Builder)
    for name, (first, *overloads) in methods.items():
        if (
            isinstance(first, ast.FunctionDef)
            and not overloads
            and not first.decorator_list
            and not first.args.posonlyargs
            and not first.args.vararg
        ):
            parameters = inspect.signature(getattr(cls.Builder, name)).parameters
            assert [argument.arg for argument in first.args.args] == list(parameters), name

    instance = cls()
    assert all(hasattr(instance, name) for name in members)
    ours = {name for name in public(vars(cls)) if name.islower()} - set(dir(tfproto.Message))
    undeclared = {*cls.DESCRIPTOR.nested_types_by_name, *keyword.kwlist}
    assert ours | set(cls.DESCRIPTOR.fields_by_name) <= set(members) | undeclared
    for name, (child, *_) in members.items():
        if isinstance(child, ast.ClassDef) and name != "Builder":
            compare(child, getattr(cls, name))


@pytest.mark.parametrize("module", every_message.modules(), ids=lambda module: module.__name__)
def test_stubs_and_run_time_have_the_same_names(module):
    members = declared(ast.parse(Path(module.__file__).with_suffix(".pyi").read_bytes()))
    assert set(members) == set(module.__all__)
    for name, (node,) in members.items():
        if isinstance(node, ast.ClassDef):
            compare(node, getattr(module, name))
