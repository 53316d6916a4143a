"""Plain Python values for shapes, attrs and dtypes."""

import ctypes
import re
from datetime import datetime, timedelta, timezone

import ml_dtypes
import numpy as np
import pytest
from google.protobuf import duration_pb2, struct_pb2, timestamp_pb2

from tests.programs import run
from tfproto import (
    DT_FLOAT,
    AttrValue,
    BundleHeaderProto,
    BytesList,
    DataType,
    GraphDef,
    NameAttrList,
    NodeDef,
    OpDef,
    TensorInfo,
    TensorProto,
    TensorShapeProto,
    convert,
    pb,
)
from tfproto.formats._arrays import _dtypes


@pytest.mark.parametrize(
    ("plain", "text"),
    [(None, "unknown_rank: true"), ((), ""), ((None, 0, 3), "dim { size: -1 } dim {} dim { size: 3 }")],
)
def test_a_shape(plain, text):
    shape = TensorShapeProto.from_text(text)
    assert TensorShapeProto.from_python(plain) == shape and shape.to_python() == plain
    expected = TensorInfo(tensor_shape=shape)
    assert TensorInfo.new_builder().set_tensor_shape(plain).build() == expected
    assert TensorInfo.from_dict({"tensor_shape": plain}) == expected
    assert AttrValue.from_dict({"list": {"shape": [plain]}}).to_python() == [shape]


def test_none_is_an_unknown_size_however_it_is_given():
    new, dims = TensorShapeProto.new_builder, [{"size": None}, {"size": 3}]
    by_builder = new()
    by_builder.add_dim_builder().set_size(None)
    for shape in (
        TensorShapeProto.from_dict({"dim": dims}),
        TensorShapeProto.from_dict({"dim": [None, 3]}),
        TensorShapeProto.from_python(np.array([-1, 3])),
        new().add_all_dim(dims).build(),
        new().add_dim(3).add_dim(0, None).build(),
        by_builder.add_dim(3).build(),
    ):
        assert [dim.size for dim in shape.dim] == [-1, 3]


@pytest.mark.parametrize("wrong", [3, "12", b"\x01", {1, 2}, [1.0], [True], [[1]], [-2], [2**63], OpDef()])
def test_what_is_no_shape(wrong):
    with pytest.raises((TypeError, ValueError), match=r"^tensorflow\.TensorShapeProto"):
        TensorShapeProto.from_python(wrong)


@pytest.mark.parametrize(
    ("plain", "text"),
    [
        (b"\xff", r's: "\377"'),
        (0, "i: 0"),
        (1.0, "f: 1"),
        (False, "b: false"),
        (DT_FLOAT, "type: DT_FLOAT"),
        (TensorShapeProto(), "shape {}"),
        (TensorProto(dtype=1), "tensor { dtype: DT_FLOAT }"),
        (NameAttrList(name="f"), 'func { name: "f" }'),
    ],
)
def test_an_attr_and_a_list_of_it(plain, text):
    for value, attr in [(plain, text), ([plain, plain], f"list {{ {text} {text} }}")]:
        attr = AttrValue.from_text(attr)
        assert AttrValue.from_python(value) == attr
        assert repr(attr.to_python()) == repr(value)
        assert NodeDef.new_builder().put_attr("k", value).build() == NodeDef(attr={"k": attr})
        assert OpDef.AttrDef.from_dict({"default_value": value}).default_value == attr


@pytest.mark.parametrize(
    ("plain", "text"),
    [
        ("é", 's: "é"'),
        ("float32", 's: "float32"'),
        ((), "list {}"),
        ((1, 2), "list { i: [1, 2] }"),
        ([1, 0.5], "list { f: [1, 0.5] }"),
        (["a", b"b"], 'list { s: ["a", "b"] }'),
        (np.True_, "b: true"),
        (np.uint8(3), "i: 3"),
        (np.float16(0.5), "f: 0.5"),
        (ml_dtypes.bfloat16(0.5), "f: 0.5"),
        (np.str_("a"), 's: "a"'),
        ([np.int64, np.dtype(">f4"), DT_FLOAT], "list { type: [DT_INT64, DT_FLOAT, DT_FLOAT] }"),
        (TensorShapeProto.new_builder(), "shape {}"),
        ({"shape": None}, "shape { unknown_rank: true }"),
    ],
)
def test_other_values_for_an_attr(plain, text):
    assert AttrValue.from_python(plain) == AttrValue.from_text(text)


@pytest.mark.parametrize(
    "wrong",
    [
        *(None, (None, 3), [1, "a"], [1, True], [1, DT_FLOAT], [[1]], {1}, 2**63, "\ud800", float, OpDef()),
        *(1j, np.complex64(1j), np.array([1]), np.array(1.5), np.dtype("M8[s]"), BundleHeaderProto.BIG),
    ],
    ids=ascii,
)
def test_what_is_no_attr(wrong):
    with pytest.raises((TypeError, ValueError), match=r"^tensorflow\.AttrValue"):
        AttrValue.from_python(wrong)


def test_attrs_with_no_ordinary_value():
    assert AttrValue(list={}).to_python() == []
    with pytest.raises(ValueError, match=r"ops\.attr"):
        NodeDef().attr["data_format"].to_python()
    assert AttrValue(placeholder="T").to_python() == "T"
    for attr in (AttrValue(list={"i": [1], "f": [1]}), AttrValue(type=900)):
        with pytest.raises(ValueError):
            attr.to_python()
    attr = AttrValue(shape={})
    attr.to_python().dim.add()
    assert attr == AttrValue(shape={})


@pytest.mark.parametrize("dtype", _dtypes.TABLE, ids=lambda dtype: dtype.name)
def test_a_dtype_by_name_and_from_numpy(dtype):
    for given in (dtype.name, dtype.numpy):
        assert TensorProto.new_builder().set_dtype(given).dtype == dtype.number
        assert TensorProto.from_dict({"dtype": given}).dtype == dtype.number
    assert AttrValue.ListValue.new_builder().add_type(f"{dtype.name}_ref").type == [dtype.number + 100]


def test_a_repeated_field_is_replaced_whole_or_not_at_all():
    node = NodeDef.new_builder().add_input("old").put_attr("old", 1)
    for call in (lambda: node.set_input("ab"), lambda: node.set_input(["a", 1]), lambda: node.set_input(0)):
        with pytest.raises(TypeError, match=r"NodeDef\.input"):
            call()
    assert node.input == ["old"]
    assert node.set_input(iter("ab")).set_attr({"n": 1}).build().to_dict() == {
        "input": ["a", "b"],
        "attr": {"n": {"i": 1}},
    }
    assert node.set_input([]).input == []
    assert AttrValue.ListValue.new_builder().set_type_value([900]).type == [900]


BAD = {"attr": {"T": {"list": {"type": ["int8", "flaot32"]}}}}


@pytest.mark.parametrize(
    ("call", "start"),
    [
        (lambda: GraphDef.from_dict({"node": [{}, BAD]}), "GraphDef.node[1]"),
        (lambda: GraphDef.new_builder().merge_from({"node": [BAD]}), "GraphDef.node[0]"),
        (lambda: GraphDef.new_builder().add_all_node([{}, BAD]), "GraphDef.node[1]"),
        (lambda: GraphDef.new_builder().add_node({}).set_node(0, BAD), "GraphDef.node[0]"),
        (
            lambda: GraphDef.new_builder().set_library({"function": [{"node_def": [BAD]}]}),
            "GraphDef.library.function[0].node_def[0]",
        ),
        (lambda: NodeDef.new_builder().put_attr("T", BAD["attr"]["T"]), "NodeDef"),
    ],
)
def test_an_error_has_the_whole_path(call, start):
    with pytest.raises(
        ValueError, match=re.escape(f"tensorflow.{start}.attr['T'].list.type[1]: 'flaot32' is")
    ):
        call()


@pytest.mark.parametrize(
    "array",
    [
        np.array([b"cat"], dtype=object),
        memoryview(np.array([b"cat"], dtype=object)),
        np.zeros(1, dtype=[("a", "i4"), ("b", object)]),
        np.array([b"cat", b"ox"]),
        np.array(["cat"]),
    ],
    ids=["objects", "their buffer", "records", "padded bytes", "text"],
)
def test_an_array_whose_buffer_is_not_its_contents_is_no_bytes(array):
    with pytest.raises(TypeError, match="expected bytes"):
        TensorProto.new_builder().set_tensor_content(array)
    with pytest.raises(TypeError, match=r"value\[0\]: expected bytes"):
        BytesList.from_dict({"value": [array]})


def test_arrays_that_are_accepted():
    assert BytesList.from_dict({"value": np.array([b"a", b"bc"], dtype=object)}).value == [b"a", b"bc"]
    records = np.ones(1, dtype=[("O", "u1")])
    assert TensorProto.new_builder().set_tensor_content(records).tensor_content == b"\x01"
    with pytest.raises(TypeError):
        BytesList.parse_from(np.array([b"a"], dtype=object))


def test_numpy_is_not_needed():
    program = """if True:
        import sys
        sys.modules["numpy"] = None
        from tfproto import NodeDef
        node = NodeDef.from_dict({"attr": {"a": {"type": "float64"}, "b": [1.5], "c": {"shape": [None]}}})
        print(node.attr["a"].to_python().name, node.attr["b"].to_python(), node.attr["c"].shape.to_python())
    """
    assert run("-c", program).stdout == "DT_DOUBLE [1.5] (None,)\n"


@pytest.mark.live
def test_attrs_are_what_get_attr_gives(tf):
    def ours(value):
        if isinstance(value, list):
            return list(map(ours, value))
        if isinstance(value, tf.DType):
            return DataType(value.as_datatype_enum)
        classes = {cls.__name__: cls for cls in (TensorShapeProto, TensorProto, NameAttrList)}
        return convert(value, classes[type(value).__name__]) if hasattr(value, "DESCRIPTOR") else value

    @tf.function(autograph=False)
    def model(x, text):
        y = tf.nn.leaky_relu(tf.nn.conv2d(x, tf.ones([1, 1, 3, 2]), 1, "SAME"), 0.3)
        y = tf.switch_case(tf.size(y), [lambda: y, lambda: -y])
        y = tf.while_loop(lambda y: tf.reduce_sum(y) < 1, lambda y: [y * 2], [y])[0]
        features = {"a": tf.io.FixedLenFeature([2], tf.int64), "b": tf.io.VarLenFeature(tf.string)}
        return tf.raw_ops.Bucketize(input=y, boundaries=[0.1, 2]), tf.io.parse_example(text, features)

    specs = tf.TensorSpec([None, 4, 4, 3]), tf.TensorSpec(None, tf.string)
    kinds = set()
    for op in model.get_concrete_function(*specs).graph.get_operations():
        for name, attr in convert(op.node_def, NodeDef).attr.items():
            theirs = op.get_attr(name)
            assert attr.to_python() == ours(theirs) and repr(attr.to_python()) == repr(ours(theirs))
            assert AttrValue.from_python(theirs) == AttrValue.from_python(attr.to_python()) == attr
            kinds |= {attr.value_case(), *(f"list({field.name})" for field in attr.list.all_fields())}
    assert kinds >= {"s", "i", "f", "b", "type", "shape", "tensor", "func"}
    assert kinds >= {"list(i)", "list(f)", "list(type)", "list(shape)", "list(func)"}


@pytest.mark.live
def test_shapes_and_dtypes_are_tensorflows(tf):
    for plain in (None, (), (None, 0, 3)):
        theirs = tf.TensorShape(plain)
        assert TensorShapeProto.from_python(plain) == convert(theirs.as_proto(), TensorShapeProto)
        assert TensorShapeProto.from_python(theirs).to_python() == plain
    for dtype in map(tf.as_dtype, (row.number for row in _dtypes.TABLE)):
        spellings = [
            dtype,
            dtype.name,
            *([np.dtype(dtype.as_numpy_dtype)] if dtype.is_numpy_compatible else []),
        ]
        if dtype.is_quantized:
            spellings = [dtype, dtype.name, np.dtype([(dtype.name, dtype.as_numpy_dtype)])]
        for given in spellings:
            assert TensorProto.new_builder().set_dtype(given).dtype == dtype.as_datatype_enum, given
    for name in ("half", "float", "double", "float32_ref"):
        assert TensorProto.new_builder().set_dtype(name).dtype == tf.as_dtype(name).as_datatype_enum


def test_pointers_are_not_bytes():
    with pytest.raises(TypeError, match="expected bytes"):
        AttrValue.new_builder().set_s((ctypes.c_char_p * 1)(b"a"))


def test_every_method_that_takes_an_open_enum_has_a_twin_for_any_number():
    types = AttrValue.ListValue.new_builder().set_type_value([997]).add_type_value(0, 998).add_type_value(999)
    assert types.type == [998, 997, 999]


@pytest.mark.parametrize(
    ("theirs", "assign", "value"),
    [
        (duration_pb2.Duration, "FromTimedelta", timedelta(days=1, microseconds=5)),
        (duration_pb2.Duration, "FromTimedelta", timedelta(seconds=-1.5)),
        (timestamp_pb2.Timestamp, "FromDatetime", datetime(1969, 12, 31, 23, 59, 59, 5)),
        (timestamp_pb2.Timestamp, "FromDatetime", datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=2)))),
        (struct_pb2.Struct, "update", {"a": [1, None, True, "x", {"fields": {}}, []], "b": {}}),
        (struct_pb2.Struct, "update", {"fields": {"id": "int", "size": {"unit": "m"}}}),
        (struct_pb2.ListValue, "extend", [1.5, [], {"values": [2]}]),
    ],
)
def test_the_plain_values_of_protobufs_own_types(theirs, assign, value):
    getattr(expected := theirs(), assign)(value)
    cls = getattr(pb.google.protobuf, theirs.__name__)
    message = cls.new_builder(value).build()
    assert convert(message, theirs) == expected
    assert cls.from_dict(message.to_dict()) == message == cls.new_builder(expected).build()
    with pytest.raises(TypeError, match=theirs.__name__):
        cls.new_builder("1s")


@pytest.mark.parametrize(
    ("field", "values", "error"),
    [
        ("int_val", np.array([1, 2**31]), ValueError),
        ("int_val", [1, 2**31], ValueError),
        ("int_val", np.array([1.0]), TypeError),
        ("float_val", np.array([True]), TypeError),
        ("int64_val", np.array([1], "M8[ns]"), TypeError),
        ("int_val", np.ones((1, 1), int), TypeError),
    ],
)
def test_the_items_of_a_list_or_an_array_are_checked_one_and_all(field, values, error):
    with pytest.raises(error, match=rf"{field}\[{len(values) - 1}\]"):
        TensorProto.from_dict({field: values})
