import itertools
import math
import pickle
import random
from unittest import mock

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
from tfproto._facade import _alignment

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
    for path, before, after in found:
        if before is not None and not path.endswith("<index>"):
            assert eval(f"a.{path}", {"a": a}) == before
        elif path.count("[") == 1 and path.endswith("]"):
            assert eval(f"b.{path}", {"b": b}) == after


def graph_of(names, **ops):
    return GraphDef(node=[{"name": name, "op": ops.get(name, "Neg")} for name in names])


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (graph_of("xabcd"), [("node[0]", None, NodeDef(name="x", op="Neg"))]),
        (
            graph_of("acd", d="Abs"),
            [("node[1]", NodeDef(name="b", op="Neg"), None), ("node[3].op", "Neg", "Abs")],
        ),
        (graph_of("axcd"), [("node[1].name", "b", "x")]),
        (graph_of("bcda", a="Abs"), [("node[0].<index>", 0, 3), ("node[0].op", "Neg", "Abs")]),
    ],
    ids=["inserted", "removed and changed", "renamed", "moved and changed"],
)
def test_items_with_unique_names_are_matched_by_name(after, expected):
    assert diff(graph_of("abcd"), after) == expected


def test_other_items_are_matched_by_their_contents():
    assert diff(NodeDef(input=list("abab")), NodeDef(input=list("xabab"))) == [("input[0]", None, "x")]
    assert diff(graph_of("aabb"), graph_of("abb")) == [("node[1]", NodeDef(name="a", op="Neg"), None)]
    a, b = (TensorProto(float_val=values) for values in ([math.nan, 1, 2], [5, math.nan, 1, 2]))
    assert diff(a, b) == [("float_val[0]", None, 5.0)]


@pytest.mark.parametrize("distinct", [2, 10, 10**9])
def test_a_few_edits_in_a_long_list_are_a_few_differences(distinct):
    before = random.Random(0).choices(range(distinct), k=20_000)
    after = [*before[:10], -1, *before[10:9000], *before[9001:19_000], -2, *before[19_001:]]
    found = diff(TensorProto(int64_val=before), TensorProto(int64_val=after))
    assert len(found) == 3 and [each.after for each in found] == [-1, None, -2]


@given(*[st.lists(st.integers(0, 3), max_size=30)] * 2, st.sampled_from([0, 20, 10_000]))
def test_the_differences_of_a_list_turn_the_one_into_the_other(before, after, most_comparisons):
    with mock.patch.object(_alignment, "_MOST_COMPARISONS", most_comparisons):
        found = diff(TensorProto(int_val=before), TensorProto(int_val=after))
    edits = [(int(path[len("int_val[") : -1]), old, new) for path, old, new in found]
    changed = {index: new for index, old, new in edits if old is not None}
    result = [changed.get(index, value) for index, value in enumerate(before)]
    result = [value for value in result if value is not None]
    for index, old, new in edits:
        if old is None:
            result.insert(index, new)
    assert result == after
    assert len(found) <= sum(one != other for one, other in itertools.zip_longest(before, after))
