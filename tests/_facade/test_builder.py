import copy
import pickle
import pydoc

import numpy as np
import pytest
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message
from hypothesis import given, settings
from hypothesis import strategies as st

import tfproto
from tests._facade import every_message
from tfproto import AttrValue, NameAttrList, NodeDef, OpDef, OpList, TensorProto, VersionDef
from tfproto.pb._descriptors import FILES

PLAIN_POOL = descriptor_pool.DescriptorPool()
PLAIN_FILES = [PLAIN_POOL.AddSerializedFile(serialized) for serialized in FILES]


def plain(descriptor):
    """A message with no facade, from a pool of the test's own."""
    return message_factory.GetMessageClass(PLAIN_POOL.FindMessageTypeByName(descriptor.full_name))()


def is_map(field):
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def is_list(message, field):
    value = getattr(message, field.name)
    return hasattr(value, "append") and not isinstance(value, Message)


def value_for(field, random):
    if field.message_type:
        message = plain(field.message_type)
        for inner in field.message_type.fields:
            if not inner.message_type and not is_list(message, inner) and random.random() < 0.5:
                setattr(message, inner.name, value_for(inner, random))
        return message
    if field.enum_type:
        return random.choice(list(field.enum_type.values)).number
    return random.choice(
        {
            field.CPPTYPE_INT32: [0, 1, -(2**31), 2**31 - 1],
            field.CPPTYPE_INT64: [0, -1, -(2**63), 2**63 - 1],
            field.CPPTYPE_UINT32: [0, 300, 2**32 - 1],
            field.CPPTYPE_UINT64: [0, 300, 2**64 - 1],
            field.CPPTYPE_FLOAT: [0.0, 0.1, -2.5, float("inf"), 3],
            field.CPPTYPE_DOUBLE: [0.0, 0.1, 1e300, 3],
            field.CPPTYPE_BOOL: [False, True],
            field.CPPTYPE_STRING: [b"", b"\0\xff"] if field.type == field.TYPE_BYTES else ["", "a", "é\0😀"],
        }[field.cpp_type]
    )


def store(container, place, value):
    if hasattr(value, "CopyFrom"):
        container[place].CopyFrom(value)
    else:
        container[place] = value


def drive(builder, model, field, random):
    """Make each call that a field has on the Builder, and the same change on a plain message, pausing after each."""
    name = field.name
    item = field.message_type.fields_by_name["value"] if is_map(field) else field
    a, b, c = (value_for(item, random) for _ in range(3))

    def method(template, owner=builder):
        """After a clash, the field's own method is the one with an underscore."""
        usual = template.format(name)
        return getattr(owner, f"{usual}_", None) or getattr(owner, usual)

    def call(template, *arguments):
        assert method(template)(*arguments) is builder

    if is_map(field):
        key, other = (value_for(field.message_type.fields_by_name["key"], random) for _ in range(2))
        yield call("put_{}", key, a), store(getattr(model, name), key, a)
        yield call("put_all_{}", {other: b}), store(getattr(model, name), other, b)
        yield call("set_{}", dict(getattr(model, name))), None
        assert method("contains_{}")(key)
        assert method("{}_or_throw")(key) == method("{}_or_throw", builder.build_partial())(key)
        yield call("remove_{}", key), getattr(model, name).__delitem__(key)
        assert not method("contains_{}")(key)
    elif is_list(model, field):
        items = getattr(model, name)
        yield call("add_{}", a), items.append(a)
        yield call("add_{}", 0, b), items.insert(0, b)
        yield call("add_all_{}", iter([c, a])), items.extend([c, a])
        yield call("set_{}", 1, c), store(items, 1, c)
        yield call("set_{}", [*items, b]), items.append(b)
        yield call("remove_{}", 2), items.__delitem__(2)
        if field.message_type:
            yield method("add_{}_builder")().merge_from(b), items.append(b)
            yield method("{}_builder")(0).merge_from(a), items[0].MergeFrom(a)
            yield method("{}_builder_list")()[1].merge_from(b), items[1].MergeFrom(b)
    elif field.message_type:
        yield call("set_{}", a), getattr(model, name).SetInParent(), getattr(model, name).CopyFrom(a)
        yield call("merge_{}", b), getattr(model, name).MergeFrom(b)
        yield method("{}_builder")().merge_from(c), getattr(model, name).MergeFrom(c)
    else:
        yield call("set_{}", a), setattr(model, name, a)
        assert getattr(builder, name) == getattr(model, name)
    if random.random() < 0.5:
        yield call("clear_{}"), model.ClearField(name)
    if field.has_presence:
        assert method("has_{}")() == method("has_{}", builder.build_partial())() == model.HasField(name)


def test_the_modules_have_every_message_of_every_file():
    def names(messages):
        for message in messages:
            if not message.GetOptions().map_entry:
                yield from [message.full_name, *names(message.nested_types)]

    declared = [name for file in PLAIN_FILES for name in names(file.message_types_by_name.values())]
    assert set(declared) == set(every_message.classes()) <= set(tfproto.message_names())


@settings(max_examples=3)
@given(st.randoms(use_true_random=True))
def test_every_field_of_every_message_agrees_with_plain_protobuf(random):
    for cls in every_message.vendored():
        builder, model = cls.new_builder(), plain(cls.DESCRIPTOR)
        for field in cls.DESCRIPTOR.fields:
            for _ in drive(builder, model, field, random):
                assert builder.build().to_bytes(True) == model.SerializeToString(deterministic=True), (
                    field.full_name
                )
        built = builder.build()
        assert pickle.loads(pickle.dumps(built)) == copy.copy(built) == copy.deepcopy(built) == built
        assert cls.from_dict(built.to_dict()).to_bytes(True) == built.to_bytes(True)
        assert repr(built).startswith(f"{cls.__qualname__}(") and len(repr(built)) < 2000


@pytest.mark.parametrize(
    ("cls", "method", "arguments", "error", "words"),
    [
        (VersionDef, "set_producer", [True], TypeError, "VersionDef.producer: expected int"),
        (VersionDef, "set_producer", [1.0], TypeError, "expected int"),
        (VersionDef, "set_producer", [None], TypeError, "expected int"),
        (VersionDef, "set_producer", [2**31], ValueError, "VersionDef.producer.*int32"),
        (VersionDef, "add_all_bad_consumers", [[1, "2"]], TypeError, r"bad_consumers\[1\]: expected int"),
        (VersionDef, "add_bad_consumers", [5, 1], IndexError, "bad_consumers"),
        (VersionDef, "set_bad_consumers", [0, 1], IndexError, "bad_consumers"),
        (VersionDef, "remove_bad_consumers", ["0"], TypeError, "index"),
        (OpDef, "set_name", [b"\xff"], ValueError, "OpDef.name.*UTF-8"),
        (OpDef, "set_name", ["\ud800"], ValueError, "OpDef.name.*UTF-8"),
        (OpDef, "set_name", [3], TypeError, "expected str"),
        (OpDef, "set_is_stateful", [1], TypeError, "expected bool"),
        (
            OpDef,
            "set_deprecation",
            [VersionDef()],
            TypeError,
            "OpDef.deprecation: expected tensorflow.OpDeprecation",
        ),
        (OpList, "add_op", [VersionDef.new_builder()], TypeError, "OpList.op: expected tensorflow.OpDef"),
        (OpList, "merge_from", [OpDef()], TypeError, "expected tensorflow.OpList"),
        (OpList, "merge_from", ["text"], TypeError, "binary stream"),
        (NodeDef, "add_all_input", ["abc"], TypeError, "NodeDef.input"),
        (NodeDef, "put_attr", ["k", 1j], TypeError, "NodeDef.attr"),
        (NodeDef, "put_attr", [1, AttrValue()], TypeError, "key of tensorflow.NodeDef.attr"),
        (NodeDef, "put_all_attr", [{"a": AttrValue(), "b": None}], TypeError, "NodeDef.attr"),
        (AttrValue, "set_s", ["text"], TypeError, "expected bytes"),
        (AttrValue, "set_f", ["1"], TypeError, "expected float"),
        (AttrValue, "set_f", [np.complex64(1j)], TypeError, "expected float"),
        (AttrValue, "set_type", ["DT_TYPO"], ValueError, "DataType"),
        (AttrValue, "set_type", [True], TypeError, "DataType"),
        (AttrValue, "set_type_value", ["DT_FLOAT"], TypeError, "expected int"),
    ],
)
def test_a_failed_call_names_the_field_and_changes_nothing(cls, method, arguments, error, words):
    builder = cls.new_builder()
    with pytest.raises(error, match=words):
        getattr(builder, method)(*arguments)
    assert builder.build().to_bytes() == b""


def test_numpy_values_are_accepted():
    builder = AttrValue.ListValue.new_builder().add_all_i(np.arange(2)).add_f(np.float32(0.5)).add_b(np.True_)
    assert builder.add_s(np.bytes_(b"x")).build() == AttrValue.ListValue(
        i=[0, 1], f=[0.5], b=[True], s=[b"x"]
    )


def test_open_enums_in_lists_take_any_number():
    builder = (
        AttrValue.ListValue.new_builder().add_type_value(900).add_all_type_value([901]).add_type("DT_FLOAT")
    )
    assert list(builder.set_type_value(0, 902).type) == [902, 901, 1]


def test_a_message_can_be_copied_into_itself():
    root = AttrValue.new_builder()
    root.func_builder().set_name("f").put_attr("inner", root)
    assert root.build() == AttrValue(
        func=NameAttrList(name="f", attr={"inner": AttrValue(func={"name": "f"})})
    )
    assert root.set_func(root.func.attr["inner"].func).build() == AttrValue(func={"name": "f"})
    ops = OpList.new_builder().add_op(OpDef())
    assert len(ops.add_all_op(ops.op).merge_from(ops).set_field("op", ops.op).op) == 4


def test_a_oneof_holds_its_last_field():
    builder = AttrValue.new_builder().set_i(0)
    assert builder.value_case() == builder.build().value_case() == "i"
    assert builder.set_s(b"").value_case() == "s" and not builder.has_i()
    assert builder.clear_value().value_case() is None
    assert builder.set_b(True).clear_oneof("value").value_case() is None


@pytest.mark.parametrize(
    "drop", [lambda b: b.set_i(1), lambda b: b.clear_shape().set_i(1), lambda b: b.clear().set_i(1)]
)
def test_a_dropped_sub_builder_does_not_write_through(drop):
    builder = AttrValue.new_builder()
    shape = builder.shape_builder().set_unknown_rank(True)
    builder.shape.ByteSize()
    drop(builder)
    shape.add_dim_builder().set_size(2)
    assert builder.build() == AttrValue(i=1)


def test_a_sub_builder_follows_its_item():
    ops = OpList.new_builder().add_op(OpDef(name="a")).add_op(OpDef(name="b"))
    first, second = ops.op_builder(0), ops.op_builder(-1)
    ops.add_op(0, OpDef(name="new")).remove_op(1)
    first.set_name("gone")
    second.set_name("kept")
    assert [op.name for op in ops.op] == ["new", "kept"]


def test_map_builders_write_through():
    node = NodeDef.new_builder()
    node.put_attr_builder_if_absent("T").set_type("DT_FLOAT")
    assert node.remove_attr("absent").build() == NodeDef(attr={"T": AttrValue(type=1)})


def test_builders_pickle_and_copy():
    builder = OpDef.new_builder().set_name("a")
    for other in (pickle.loads(pickle.dumps(builder)), copy.copy(builder)):
        assert other.name == "a"
        assert other.set_name("b").name != builder.name


def test_fields_cannot_be_assigned_on_a_builder():
    with pytest.raises(AttributeError):
        OpDef.new_builder().name = "a"


def test_help_and_dir_list_fields_and_methods():
    assert {"dtype", "has_tensor_shape", "to_builder", "DTYPE_FIELD_NUMBER"} <= set(dir(TensorProto()))
    assert "add_op(self" in pydoc.render_doc(OpList.Builder, renderer=pydoc.plaintext)
    assert "num_shards" in tfproto.BundleHeaderProto.__doc__
    assert repr(OpDef.ArgDef.new_builder().set_name("x")) == '<OpDef.ArgDef.Builder name: "x">'


def test_generated_methods_can_be_sent_to_another_process():
    methods = [OpDef.CopyFrom, OpDef.has_deprecation, OpDef.ArgDef.Builder.set_name, OpList.Builder.add_op]
    methods.append(tfproto.PredictionServiceServicer.Predict)
    assert pickle.loads(pickle.dumps(methods)) == methods


LARGE = bytes(range(256)) * 100


def test_large_values_reach_their_places():
    tensor = {"tensor_content": LARGE, "string_val": [b"a", LARGE, b"b"]}
    attrs = {"a": {"tensor": tensor}, "b": {"tensor": TensorProto(**tensor)}, "c": {"s": LARGE}}
    node = NodeDef(attr={key: AttrValue(**value) for key, value in attrs.items()})
    expected = tfproto.GraphDef(node=[{}, node, node, node])
    assert tfproto.GraphDef.from_dict({"node": [{}, {"attr": attrs}, node, {"attr": attrs}]}) == expected
    graph = tfproto.GraphDef.new_builder().add_node({}).add_node({"attr": attrs})
    assert graph.add_all_node([node, {"attr": attrs}]).build() == expected
    assert (
        NodeDef.new_builder().set_attr(attrs).build()
        == NodeDef(attr={"old": AttrValue()}).replace(attr=attrs)
        == node
    )


def test_a_dict_may_be_deeper_than_protobuf_parses():
    fields = {"s": LARGE}
    for _ in range(60):
        fields = {"func": {"attr": {"k": fields}}}
    attr = AttrValue.from_dict(fields)
    for _ in range(60):
        attr = attr.func.attr["k"]
    assert attr.s == LARGE


def test_a_generator_may_yield_one_builder_again_and_again():
    op = OpDef.new_builder().set_summary("s" * 20_000)
    ops = OpList.new_builder().add_all_op(op.set_name(name) for name in "abc")
    assert [each.name for each in ops.op] == list("abc")


@given(
    st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False), st.text(), st.binary(), st.integers(0, 200)
)
@settings(max_examples=50)
def test_from_dict_gives_what_the_constructor_does(number, real, text, data, count):
    fields = {"i": [number] * count, "f": [real] * count, "s": [data] * count, "func": [{"name": text}]}
    assert AttrValue.from_dict({"list": fields}) == AttrValue(list=fields)
