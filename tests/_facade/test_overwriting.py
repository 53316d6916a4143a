"""What a Builder has handed out keeps its contents when its place is overwritten, as in Java."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfproto import AttrValue, GraphDef, MetaGraphDef, NodeDef, OpDef

NODE = {"input": ["a"], "attr": {"k": {"i": 1}}, "experimental_type": {"s": "old"}}
OTHER = {"attr": {"k": {"i": 2}}, "experimental_type": {"s": "new", "type_id": 1}}


WHOLE = [
    lambda b: b.clear(),
    lambda b: b.clear().merge_from(OTHER),
]
ENTRY = [
    lambda b: b.put_attr("k", 2),
    lambda b: b.put_all_attr({"k": 2}),
    lambda b: b.set_attr({"k": 2}),
    lambda b: b.set_field("attr", {"k": 2}),
    lambda b: b.remove_attr("k").put_attr("k", 2),
    lambda b: b.clear_attr().put_attr("k", 2),
]
FIELD = [
    lambda b: b.set_experimental_type({"s": "new"}),
    lambda b: b.set_field("experimental_type", {"s": "new"}),
    lambda b: b.clear_experimental_type().experimental_type_builder().set_s("new"),
]
CASES = [
    *((lambda b: b.attr_or_throw("k"), change) for change in WHOLE + ENTRY),
    *((lambda b: b.attr["k"], change) for change in WHOLE + ENTRY),
    *((lambda b: b.experimental_type, change) for change in WHOLE + FIELD),
    *((lambda b: b.field("experimental_type"), change) for change in WHOLE + FIELD),
    *((lambda b: list(b.all_fields().values())[-1], change) for change in WHOLE + FIELD),
]


@pytest.mark.parametrize("nested", [False, True])
def test_a_message_keeps_its_contents(nested):
    for number, (read, change) in enumerate(CASES):
        held, untouched = (
            GraphDef.new_builder({"node": [NODE]}).node_builder(0) if nested else NodeDef.new_builder(NODE)
            for _ in range(2)
        )
        value = read(held)
        before = copy.deepcopy(value)
        change(held), change(untouched)
        assert value == before and held.build() == untouched.build() != NodeDef.from_dict(NODE), number


def test_lists_and_maps_can_be_swapped_whole():
    op = OpDef.new_builder({"input_arg": [{"name": "x"}], "output_arg": [{"name": "y"}]})
    inputs, outputs = op.input_arg, op.output_arg
    op.set_input_arg(outputs).set_output_arg(inputs)
    assert op.build() == OpDef(input_arg=[{"name": "y"}], output_arg=[{"name": "x"}])
    node = NodeDef.new_builder(NODE)
    names, attrs = node.input, node.attr
    node.set_input(["b"]).set_attr({"z": 0})
    assert (list(names), dict(attrs)) == (["a"], {"k": AttrValue(i=1)})


@given(st.lists(st.tuples(st.integers(-4, 3), st.integers(-4, 3)), max_size=6), st.booleans())
def test_swaps_agree_with_a_list(swaps, by_builder):
    names = list("abcd")
    graph = GraphDef.new_builder().set_node({"name": name} for name in names)
    for i, j in swaps:
        first, second = (graph.node_builder(n) if by_builder else graph.node[n] for n in (i, j))
        graph.set_node(i, second).set_repeated_field("node", j, first)
        names[i], names[j] = names[j], names[i]
    assert [node.name for node in graph.build().node] == names


def test_a_member_of_a_oneof_and_an_unset_field_keep_theirs():
    attr = AttrValue.new_builder()
    unset = attr.shape
    first = attr.set_shape([1]).shape
    attr.set_i(1).set_shape([3])
    assert [shape.to_python() for shape in (unset, first, attr.shape)] == [(), (1,), (3,)]


def test_values_and_builders_stay_live_through_a_merge():
    meta = MetaGraphDef.new_builder({"graph_def": {"versions": {"producer": 1}}})
    versions, node = meta.graph_def.versions, meta.graph_def_builder().add_node_builder()
    meta.merge_from({"graph_def": {"versions": {"producer": 2}}}).merge_graph_def({"version": 3})
    node.set_name("late")
    assert versions.producer == 2
    assert meta.build().graph_def == GraphDef(node=[{"name": "late"}], version=3, versions={"producer": 2})


@pytest.mark.parametrize(
    "read",
    [
        lambda node: node.experimental_type,
        lambda node: node.experimental_debug_info,
        lambda node: node.attr["k"],
        lambda node: node.input,
        lambda node: node.attr,
    ],
)
def test_a_part_of_an_item_keeps_its_contents_when_the_item_is_replaced(read):
    graph = GraphDef.new_builder({"node": [NODE]})
    part = read(graph.node[0])
    other = {**OTHER, "input": ["b"], "experimental_debug_info": {"original_node_names": ["c"]}}
    graph.set_node(0, other)
    original = NodeDef.from_dict(NODE)
    assert part == read(original) and graph.build() == GraphDef.from_dict({"node": [other]})
