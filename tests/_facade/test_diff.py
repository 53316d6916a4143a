import math
import pickle

import pytest
from google.protobuf import descriptor_pb2, wrappers_pb2
from hypothesis import given
from hypothesis import strategies as st

from tfproto import (
    DT_DOUBLE,
    DT_FLOAT,
    AttrValue,
    GraphDef,
    MetaGraphDef,
    NodeDef,
    OpDef,
    TensorProto,
    UnknownField,
    diff,
    pb,
)

Any = pb.google.protobuf.Any


def test_a_difference_has_its_path_and_both_values():
    a, b = (
        GraphDef(node=[{"name": str(n), "attr": {"T": AttrValue(type=1)}} for n in range(300)]) for _ in "ab"
    )
    assert diff(a, b) == []
    b.node[250].attr["T"].type = DT_DOUBLE
    (found,) = diff(a, b)
    assert (found.path, found.before, found.after) == ("node[250].attr['T'].type", DT_FLOAT, DT_DOUBLE)
    assert str(found) == "node[250].attr['T'].type: DT_FLOAT -> DT_DOUBLE"
    assert pickle.loads(pickle.dumps(found)) == found and type(found).__module__ == "tfproto"


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (NodeDef(input=["a"]), NodeDef(input=["a", ""]), [("input[1]", None, "")]),
        (NodeDef(attr={"k": AttrValue()}), NodeDef(), [("attr['k']", AttrValue(), None)]),
        (OpDef(), OpDef(deprecation={}), [("deprecation", None, OpDef().deprecation)]),
        (AttrValue(i=0), AttrValue(f=0), [("i", 0, None), ("f", None, 0.0)]),
        (OpDef(name="a"), OpDef(is_stateful=True), [("name", "a", ""), ("is_stateful", False, True)]),
        (TensorProto(dtype=900), TensorProto(dtype=1), [("dtype", 900, DT_FLOAT)]),
        (
            TensorProto(float_val=[math.nan, 1]),
            TensorProto(float_val=[-math.nan, 2]),
            [("float_val[1]", 1.0, 2.0)],
        ),
        (
            TensorProto(float_val=[0.0, 1]),
            TensorProto(float_val=[-0.0]),
            [("float_val[0]", 0.0, -0.0), ("float_val[1]", 1.0, None)],
        ),
        (
            GraphDef.parse_from(b"\n\x06\xf8\x07\x05\xf0\x07\x01"),
            GraphDef.parse_from(b"\n\x03\xf0\x07\x01"),
            [("node[0].<unknown 127>", (UnknownField(127, 0, 5),), None)],
        ),
    ],
)
def test_each_kind_of_field(a, b, expected):
    stored = a.to_bytes(), b.to_bytes()
    assert diff(a, b) == expected
    assert diff(b, a) == [(path, after, before) for path, before, after in expected]
    assert (a.to_bytes(), b.to_bytes()) == stored


def test_nan_differs_from_a_number_and_from_absence():
    assert [str(each) for each in diff(AttrValue(f=math.nan), AttrValue(f=1))] == ["f: nan -> 1.0"]
    assert [str(each) for each in diff(AttrValue(f=math.nan), AttrValue())] == ["f: nan -> (absent)"]


def test_anys_are_compared_by_their_contents_where_those_can_be_read():
    def info(name, data):
        return MetaGraphDef.MetaInfoDef(any_info=Any(type_url=f"type.googleapis.com/{name}", value=data))

    a, b, op = b"\n\x01a", b"\n\x01b", "tensorflow.OpDef"
    assert diff(info(op, a), info(op, b)) == [("any_info.[tensorflow.OpDef].name", "a", "b")]
    assert diff(info(op, a), info(op, b + a)) == []
    assert diff(info(op, a), info(op, b"\xff")) == [("any_info.value", a, b"\xff")]
    assert diff(info("no.Such", a), info("no.Such", b)) == [("any_info.value", a, b)]
    assert [each.path for each in diff(info(op, a), info("no.Such", a))] == ["any_info.type_url"]


def test_anys_may_nest_without_end():
    a, b = Any(value=b"a"), Any(value=b"b")
    for _ in range(1200):
        a, b = (Any(type_url="/google.protobuf.Any", value=each.to_bytes()) for each in (a, b))
    (found,) = diff(a, b)
    assert found.path.endswith(".value")


def test_long_strings_are_shown_where_they_differ():
    a, b = (TensorProto(tensor_content=b"." * 1000 + middle + b"." * 1000) for middle in (b"a", b"b"))
    before, after = (f"b'{'.' * 10}{middle}{'.' * 49}'..." for middle in "ab")
    assert str(diff(a, b)[0]) == f"tensor_content[990:]: {before} -> {after}"


def test_builders_and_other_packages_classes_are_compared_too():
    ours, theirs = pb.google.protobuf.Int64Value(value=1), wrappers_pb2.Int64Value(value=2)
    assert diff(ours.to_builder(), theirs) == [("value", 1, 2)] and diff(theirs, ours) == [("value", 2, 1)]
    field = descriptor_pb2.FieldDescriptorProto
    assert diff(field(type=1), field()) == [("type", 1, None)]
    for other in (OpDef(), {}, None):
        with pytest.raises(TypeError, match="expected"):
            diff(ours, other)


def test_a_difference_does_not_change_with_its_message():
    graph = GraphDef(node=[{"name": "a"}])
    (found,) = diff(graph, GraphDef())
    graph.node[0].name = "b"
    assert found.before == NodeDef(name="a")


ATTRS = st.sampled_from([{}, {"i": 0}, {"i": 1}, {"s": b""}, {"list": {}}, {"list": {"i": [0]}}])
NODES = st.fixed_dictionaries(
    {}, optional={"name": st.text("a", max_size=1), "attr": st.dictionaries(st.sampled_from("xy"), ATTRS)}
)
GRAPHS = st.lists(NODES, max_size=2).map(lambda nodes: GraphDef.from_dict({"node": nodes}))


@given(GRAPHS, GRAPHS)
def test_paths_are_python_and_only_equal_messages_have_none(a, b):
    found = diff(a, b)
    assert bool(found) == (a != b)
    for path, *values in found:
        for graph, value in zip((a, b), values, strict=True):
            assert value is None or eval(f"graph.{path}", {"graph": graph}) == value
