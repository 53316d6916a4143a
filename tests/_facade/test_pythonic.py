"""Enums, dicts, repr, maps, other packages' messages, and the signatures that help() shows."""

import copy
import doctest
import enum
import inspect
import json
import pickle
import pydoc
import typing

import pytest
from google.protobuf import descriptor_pool, message_factory

import tfproto
from tests.programs import run
from tfproto import (
    DT_FLOAT,
    AttrValue,
    BundleHeaderProto,
    DataType,
    GraphDef,
    ModelSpec,
    NodeDef,
    OpDef,
    OpList,
    PredictRequest,
    TensorProto,
)
from tfproto.pb._descriptors import FILES


@pytest.fixture(scope="module")
def foreign():
    """Return a function that gives another pool's class for a message."""
    pool = descriptor_pool.DescriptorPool()
    for serialized in FILES:
        pool.AddSerializedFile(serialized)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"tensorflow.{name}"))


def test_an_enum_is_an_int_enum_with_protobufs_methods():
    assert issubclass(DataType, enum.IntEnum) and DataType(1) is DataType["DT_FLOAT"] is DT_FLOAT
    assert BundleHeaderProto.BIG is BundleHeaderProto().BIG is BundleHeaderProto.Endianness.BIG
    assert (str(DT_FLOAT), f"{DT_FLOAT}", f"{DT_FLOAT:02d}", json.dumps(DT_FLOAT)) == ("1", "1", "01", "1")
    assert repr(DT_FLOAT) == "<DataType.DT_FLOAT: 1>"
    order = BundleHeaderProto.Endianness
    assert (order.keys(), order.values(), order.items()) == (
        ["LITTLE", "BIG"],
        [0, 1],
        [("LITTLE", 0), ("BIG", 1)],
    )
    assert (order.Name(1), order.Value("BIG"), order.DESCRIPTOR.name) == ("BIG", 1, "Endianness")
    with pytest.raises(ValueError):
        order.Name(2)
    assert pickle.loads(pickle.dumps(order.BIG)) is copy.deepcopy(order.BIG) is order.BIG
    assert type(TensorProto(dtype=DT_FLOAT).dtype) is int


@pytest.mark.parametrize(
    "call",
    [
        lambda value: TensorProto.new_builder().set_dtype(value),
        lambda value: TensorProto.new_builder().set_dtype_value(value),
        lambda value: TensorProto.new_builder().set_field("dtype", value),
        lambda value: TensorProto.from_dict({"dtype": value}),
        lambda value: AttrValue.ListValue.new_builder().add_all_type([value]),
    ],
)
def test_a_member_of_another_enum_is_refused(call):
    call(DT_FLOAT)
    with pytest.raises(TypeError, match=r"expected tensorflow\.DataType, not BIG.*Endianness"):
        call(BundleHeaderProto.BIG)


def test_a_dict_has_plain_values_and_only_what_is_set():
    node = NodeDef.from_text(r"""
        name: "" op: "Const" input: "a"
        attr { key: "n" value { i: 0 } }
        attr { key: "v" value { tensor { dtype: 900 int64_val: 9007199254740993 tensor_content: "\377" } } }
        attr { key: "T" value { list { type: DT_FLOAT } } }
        experimental_type {}""")
    fields = {
        "op": "Const",
        "input": ["a"],
        "attr": {
            "T": {"list": {"type": ["DT_FLOAT"]}},
            "n": {"i": 0},
            "v": {"tensor": {"dtype": 900, "tensor_content": b"\xff", "int64_val": [2**53 + 1]}},
        },
        "experimental_type": {},
    }
    assert node.to_dict() == fields and type(node.to_dict()["input"]) is list
    assert NodeDef.from_dict(fields) == NodeDef.from_dict(fields | {"device": None}) == node


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"node": [{"nmae": "a"}]}, ValueError, r"node\[0\]: tensorflow.NodeDef has no field 'nmae'"),
        ({"node": [{"input": "ab"}]}, TypeError, r"node\[0\].input: expected an iterable"),
        ({"node": {"name": "a"}}, TypeError, "GraphDef.node: expected an iterable"),
        ({"node": [{"attr": {"a": {"i": 1, "f": 2.0}}}]}, ValueError, "not both i and f"),
        ({"node": [{"attr": {"a": {"type": "DT_FLAOT"}}}]}, ValueError, "DT_FLAOT"),
        ({"version": True}, TypeError, "GraphDef.version"),
        ({1: 2}, TypeError, "name of a field"),
        ([("version", 1)], TypeError, "expected a dict"),
    ],
)
def test_a_bad_dict_is_refused_with_its_place(fields, error, words):
    with pytest.raises(error, match=words):
        GraphDef.from_dict(fields)


def test_a_builder_takes_a_dict_wherever_it_takes_a_message():
    a, one = {"name": "a"}, {"i": 1}
    ops = OpList.new_builder({"op": [a]}).add_op(a).add_all_op([a]).set_op(0, a).merge_from({"op": [a]})
    assert ops.add_repeated_field("op", a).build() == OpList(op=[OpDef(name="a")] * 5)
    node = NodeDef.new_builder().put_attr("x", one).put_all_attr({"y": one}).merge_experimental_type({})
    assert node.build() == NodeDef(attr={"x": AttrValue(i=1), "y": AttrValue(i=1)}, experimental_type={})


def test_a_wrapper_takes_its_plain_value():
    for version in (0, {"value": 0}, tfproto.pb.google.protobuf.Int64Value.new_builder()):
        assert ModelSpec.new_builder().set_version(version).build().to_bytes() == b"\x12\x00"
    assert ModelSpec.from_dict({"version": 3}).to_dict() == {"version": {"value": 3}}
    for wrong in ("3", None, OpDef()):
        with pytest.raises(TypeError, match=r"ModelSpec\.version"):
            ModelSpec.new_builder().set_version(wrong)


def test_a_missing_key_lists_the_keys_and_makes_no_entry():
    request = PredictRequest(inputs={"y": TensorProto(), "x": TensorProto(dtype=DT_FLOAT)})
    for owner in (request, request.to_builder()):
        assert owner.inputs_or_throw("x").dtype == DT_FLOAT
        with pytest.raises(KeyError, match=r"inputs has no key 'z'; its keys are \['x', 'y'\]"):
            owner.inputs_or_throw("z")
        assert len(owner.inputs) == 2


def test_repr_is_a_call_of_the_constructor():
    assert (repr(OpDef()), repr(OpDef(name="Add")), str(OpDef(name="Add"))) == (
        "OpDef()",
        "OpDef(name='Add')",
        'name: "Add"\n',
    )
    node = NodeDef(input=["a"], attr={"T": AttrValue(type=DT_FLOAT), "s": AttrValue(shape={"dim": [{}]})})
    assert (
        eval(
            repr(node),
            {name: getattr(tfproto, name) for name in ("NodeDef", "AttrValue", "TensorShapeProto")},
        )
        == node
    )


def test_repr_cuts_long_values_short():
    tensor = TensorProto(tensor_content=b"x" * 1000, int_val=range(1000))
    assert (
        repr(tensor) == f"TensorProto(tensor_content=b'{'x' * 60}'..., int_val=[0, 1, 2, 3, 4, 5, 6, 7, ...])"
    )
    graph = GraphDef(node=[NodeDef(attr={str(key): AttrValue(tensor=tensor) for key in range(9)})] * 9)
    assert len(repr(graph)) < 1000 and repr(graph).count("(") == repr(graph).count(")")
    assert len(repr(graph.to_builder())) < 1100


@pytest.mark.parametrize("wrap", [lambda message: message, lambda message: message.to_builder()])
def test_messages_and_builders_share_javas_reflection(wrap, foreign):
    value, node = wrap(AttrValue(i=0)), wrap(NodeDef(input=["a", "b"], attr={"k": AttrValue()}))
    i = AttrValue.DESCRIPTOR.fields_by_name["i"]
    assert (value.field(i), value.has_field("i"), value.has_field("f"), value.all_fields()) == (
        0,
        True,
        False,
        {i: 0},
    )
    assert value.has_field(foreign("AttrValue").DESCRIPTOR.fields_by_name["i"])
    assert value.has_oneof("value") and value.oneof_field_descriptor(i.containing_oneof) is i
    assert (
        not wrap(AttrValue()).has_oneof("value") and wrap(AttrValue()).oneof_field_descriptor("value") is None
    )
    assert (node.repeated_field("input", 1), node.repeated_field_count("input")) == ("b", 2)
    assert node.repeated_field_count("attr") == 1
    assert node.descriptor_for_type() is NodeDef.DESCRIPTOR and node.default_instance_for_type() == NodeDef()
    assert (node.find_initialization_errors(), node.initialization_error_string()) == ([], "")
    for call, error in [
        (lambda: node.repeated_field("input", 2), IndexError),
        (lambda: node.repeated_field_count("name"), TypeError),
        (lambda: node.field(OpDef.DESCRIPTOR.fields_by_name["name"]), ValueError),
        (lambda: node.has_oneof("name"), ValueError),
    ]:
        with pytest.raises(error):
            call()


def test_a_message_gives_the_tools_for_its_type():
    op = OpDef(name="a")
    assert op.new_builder_for_type().build() == OpDef() and op.parser_for_type().parse_from(b"\n\x01a") == op


def test_the_base_classes_work_with_isinstance(foreign):
    assert isinstance(OpDef().deprecation, tfproto.Message) and issubclass(OpDef.ArgDef, tfproto.Message)
    assert isinstance(OpDef.new_builder(), tfproto.Builder) and not isinstance(OpDef(), tfproto.Builder)
    assert not isinstance(foreign("OpDef")(), tfproto.Message)


@pytest.mark.parametrize("method", ["CopyFrom", "MergeFrom"])
def test_protobufs_own_methods_take_other_classes_and_builders(method, foreign):
    for source in (foreign("TensorProto")(dtype=1), TensorProto.new_builder().set_dtype(1)):
        request = PredictRequest()
        getattr(request.inputs["x"], method)(source)
        assert request.inputs["x"] == TensorProto(dtype=1)
    with pytest.raises(TypeError, match=r"expected tensorflow\.TensorProto, not tensorflow\.OpDef"):
        getattr(request.inputs["x"], method)(foreign("OpDef")())
    assert request.inputs["x"].dtype == 1


def test_a_constructor_takes_other_classes_as_the_values_of_a_map(foreign):
    inputs = {"x": foreign("TensorProto")(dtype=1), "y": TensorProto.new_builder().set_dtype(1)}
    assert PredictRequest(inputs=inputs) == PredictRequest(inputs=dict.fromkeys("xy", TensorProto(dtype=1)))
    assert AttrValue.from_dict({"tensor": inputs["x"]}) == AttrValue(tensor={"dtype": 1})


def public_functions():
    for name in set(tfproto.__all__) - set(tfproto.pb._exports.__all__):
        value = getattr(tfproto, name)
        members = inspect.getmembers(value) if isinstance(value, type) else [(name, value)]
        for member, function in members:
            is_function = inspect.isfunction(function) or inspect.ismethod(function)
            if member[0] != "_" and is_function and function.__module__.startswith("tfproto"):
                yield function


def classes_in(annotation):
    origin = typing.get_origin(annotation) or annotation
    if isinstance(origin, type):
        yield origin
    for argument in typing.get_args(annotation):
        yield from classes_in(argument)


def test_signatures_resolve_to_public_types():
    functions = list(public_functions())
    assert tfproto.convert in functions and tfproto.Builder.merge_from in functions
    for function in functions:
        for annotation in typing.get_type_hints(function).values():
            for cls in classes_in(annotation):
                assert not cls.__module__.startswith("tfproto") or getattr(tfproto, cls.__name__) is cls, (
                    function
                )


def test_help_shows_what_fields_mean():
    page = pydoc.render_doc(BundleHeaderProto, renderer=pydoc.plaintext)
    meaning = BundleHeaderProto.Builder.num_shards.__doc__.splitlines()[0]
    assert (
        "data file" in meaning
        and meaning in page
        and meaning in BundleHeaderProto.Builder.set_num_shards.__doc__
    )


@pytest.mark.parametrize("cls", [tfproto.Message, tfproto.Builder, tfproto.MessageOrBuilder])
def test_the_examples_of_the_base_classes(cls):
    tests = doctest.DocTestFinder().find(cls, module=False, globs={})
    results = [doctest.DocTestRunner().run(test) for test in tests]
    assert any(result.attempted for result in results) and not any(result.failed for result in results)


def test_repr_shows_unknown_fields():
    op = OpDef.parse_from(b"\n\x01a\xf8\x07\x05\xf2\x07\x02\xff\xff\xeb\x07\x08\x01\xec\x07")
    shown = r"OpDef(name='a', <unknown 127: 5, 126: b'\xff\xff', 125: <unknown 1: 1>>)"
    assert repr(OpList(op=[op])) == f"OpList(op=[{shown}])"
    assert "127: 5" in repr(op.to_builder())
    assert len(repr(OpDef.parse_from(b"\xf8\x07\x05" * 1000))) < 100


def test_a_dict_that_holds_itself_is_refused():
    fields = {"func": {"attr": {}}}
    fields["func"]["attr"]["k"] = fields
    with pytest.raises(RecursionError):
        AttrValue.from_dict(fields)


def test_replace_gives_a_changed_copy():
    fields = {"name": "a", "input": ["x"], "attr": {"T": DT_FLOAT}, "experimental_type": {"s": "old"}}
    node = NodeDef.parse_from(NodeDef.from_dict(fields).to_bytes() + b"\xf8\x07\x01")
    changes = {"name": None, "input": ["y"], "attr": {"N": 2}, "experimental_type": {"type_id": 1}}
    changed = node.replace(**changes)
    assert changed.to_dict() == NodeDef.from_dict(changes).to_dict() and node.to_dict()["name"] == "a"
    assert changed.unknown_fields() == node.unknown_fields()
    assert node.replace() == node and node.replace() is not node
    assert node.replace(input=node.input, attr=node.attr) == node
    assert getattr(copy, "replace", NodeDef.__replace__)(node, op="Neg").op == "Neg"


def test_replace_switches_a_oneof_and_refuses_what_from_dict_does():
    assert AttrValue(i=1).replace(f=2.0, s=None) == AttrValue(f=2)
    for changes, error in [
        ({"f": 1.0, "s": b""}, "not both"),
        ({"nmae": 1}, "no field"),
        ({"i": 2**63}, "range"),
    ]:
        with pytest.raises(ValueError, match=error):
            AttrValue(i=1).replace(**changes)


def test_an_any_unpacks_or_names_its_type():
    cls = tfproto.pb.google.protobuf.Any
    assert cls(type_url="x/tensorflow.OpDef", value=b"\n\x01a").unpack() == OpDef(name="a")
    for packed, error, words in [
        (cls(type_url="x/no.Such"), tfproto.UnsupportedError, "no.Such"),
        (cls(type_url="x/tensorflow.OpDef", value=b"\xff"), tfproto.DecodeError, "tensorflow.OpDef"),
        (cls(), ValueError, "names no type"),
    ]:
        with pytest.raises(error, match=words):
            packed.unpack()


def test_an_any_loads_the_schema_that_it_needs():
    program = "from tfproto import pb; print(repr(pb.google.protobuf.Any(type_url='/xla.HloProto').unpack()))"
    assert run("-c", program).stdout == "HloProto()\n"


def test_help_shows_each_fields_type():
    for cls, line in [
        (OpDef, "input_arg (list[OpDef.ArgDef])"),
        (OpDef.ArgDef, "type (DataType)"),
        (NodeDef, "attr (dict[str, AttrValue])"),
        (ModelSpec, "version (google.protobuf.Int64Value)"),
        (BundleHeaderProto, "num_shards (int32)"),
    ]:
        assert line in pydoc.render_doc(cls, renderer=pydoc.plaintext)
    assert "`list[OpDef.ArgDef]`" in OpDef.Builder.input_arg.__doc__
    assert "`list[OpDef.ArgDef]`" in OpDef.Builder.add_input_arg.__doc__
