"""What protobuf-java's classes and Builders offer, ported by the rule: snake_case, and no `get`.

Expected bytes are written out from the wire format's rules.
"""

import io

import pytest
from google.protobuf.unknown_fields import UnknownFieldSet

import tfproto
from tfproto import (
    BundleHeaderProto,
    MetaGraphDef,
    OpDef,
    OpList,
    SavedSliceMeta,
    SavedTensorSliceMeta,
    SavedTensorSlices,
    TensorMetadata,
    TensorProto,
    TensorShapeProto,
    VariantTensorDataProto,
    VersionDef,
)

SHAPE = TensorShapeProto(dim=[{"size": 3}])
SAMPLES = [
    (SavedTensorSliceMeta(tensor=[{"name": "w"}], versions={"producer": 1}), "0a030a0177 12020801"),
    (SavedTensorSlices(meta={"versions": {"producer": 1}}), "0a04 12020801"),
    (
        VariantTensorDataProto(type_name="t", metadata=b"\xff", tensors=[{"dtype": 1}]),
        "0a0174 1201ff 1a020801",
    ),
    (TensorProto(variant_val=[{"type_name": "t"}]), "7a03 0a0174"),
    (BundleHeaderProto(num_shards=1, version={"producer": 1}), "0801 1a020801"),
    (TensorMetadata(tensor_shape=SHAPE, tensor_size_bytes=300), "1204 12020803 18ac02"),
    (OpList(op=[{"name": "A"}, {}]), "0a030a0141 0a00"),
    (MetaGraphDef.MetaInfoDef(stripped_op_list={"op": [{"name": "A"}]}), "1205 0a030a0141"),
]


@pytest.fixture(params=SAMPLES, ids=lambda sample: type(sample[0]).__name__)
def sample(request):
    message, encoded = request.param
    return type(message), message, bytes.fromhex(encoded)


def test_writing(sample):
    _, message, data = sample
    plain, delimited = io.BytesIO(), io.BytesIO()
    message.write_to(plain)
    message.write_delimited_to(delimited)
    assert message.to_bytes() == message.to_bytes(deterministic=True) == plain.getvalue() == data
    assert delimited.getvalue() == bytes([len(data)]) + data
    assert message.serialized_size() == len(data)


@pytest.mark.parametrize("source", [bytes, bytearray, memoryview, io.BytesIO])
def test_every_parse_source(sample, source):
    cls, message, data = sample
    assert cls.parse_from(source(data)) == message
    assert cls.parser().parse_from(source(data)) == message
    assert cls.new_builder().merge_from(source(data)).build() == message


def test_delimited_parsing_stops_at_its_message(sample):
    cls, message, data = sample
    frame = bytes([len(data)]) + data
    stream, builder = io.BytesIO(frame * 3), cls.new_builder()
    assert cls.parse_delimited_from(stream) == message
    assert stream.tell() == len(frame)
    assert cls.parser().parse_delimited_from(stream) == message
    assert builder.merge_delimited_from(stream) is True
    assert builder.merge_delimited_from(stream) is False
    assert cls.parse_delimited_from(stream) is None
    assert builder.build() == message


def test_a_parser_has_a_size_limit(sample):
    cls, message, data = sample
    assert cls.parser(max_size=len(data)).parse_from(data) == message
    small = cls.parser(max_size=len(data) - 1)
    for source in (data, io.BytesIO(data)):
        with pytest.raises(tfproto.LimitError, match="max_size"):
            small.parse_from(source)
    with pytest.raises(tfproto.LimitError):
        small.parse_delimited_from(io.BytesIO(bytes([len(data)])))


def test_bad_bytes_are_a_decode_error_and_change_nothing(sample):
    cls, message, data = sample
    builder = message.to_builder()
    with pytest.raises(tfproto.DecodeError, match=cls.DESCRIPTOR.full_name):
        builder.merge_from(data + b"\x0a\x05")
    assert builder.build() == message


def test_builders_and_their_messages_are_independent(sample):
    cls, message, data = sample
    for builder in (message.to_builder(), cls.new_builder(message), cls.Builder().merge_from(message)):
        clone, built, partial = builder.clone(), builder.build(), builder.build_partial()
        assert isinstance(builder, cls.Builder)
        assert builder.DESCRIPTOR is cls.DESCRIPTOR
        assert builder.is_initialized() and built.is_initialized()
        assert builder.clear().build() == builder.default_instance() == cls.default_instance() == cls()
        assert [each.to_bytes() for each in (message, built, partial, clone.build())] == [data] * 4
    assert cls.default_instance() is not cls.default_instance()


def test_equality_and_hash(sample):
    cls, message, data = sample
    assert cls.parse_from(data).hash_code() == message.hash_code()
    assert message != cls()
    assert message.hash_code() != cls().hash_code()


def test_text_and_json_round_trip(sample):
    cls, message, _ = sample
    assert cls.from_text(message.to_text()) == cls.from_json(message.to_json()) == message


def test_saved_tensor_slice_meta():
    a, b, c, d = (SavedSliceMeta(name=name) for name in "abcd")
    builder = (
        SavedTensorSliceMeta.new_builder().add_tensor(a).add_tensor(0, b.to_builder()).add_all_tensor([c, d])
    )
    assert [tensor.name for tensor in builder.tensor] == list("bacd")
    builder.set_tensor(1, d).remove_tensor(0).add_tensor_builder(1).set_name("e")
    builder.add_tensor_builder().set_name("f")
    builder.tensor_builder(0).set_name("g")
    assert [tensor.name for tensor in builder.build().tensor] == list("gecdf")
    assert not builder.has_versions()
    builder.set_versions(VersionDef(producer=1)).merge_versions(VersionDef(min_consumer=2))
    builder.versions_builder().add_bad_consumers(3)
    assert builder.clear_tensor().build().to_bytes().hex() == "1207" + "0801" + "1002" + "1a0103"
    assert not builder.clear_versions().build().has_versions()


def test_saved_tensor_slices_set_replaces_and_merge_appends():
    first, second = (SavedTensorSliceMeta(tensor=[{"name": name}]) for name in "ab")
    builder = SavedTensorSlices.new_builder().set_meta(first).merge_meta(second)
    assert [tensor.name for tensor in builder.meta.tensor] == ["a", "b"]
    assert builder.set_meta(second.to_builder()).build().meta == second
    assert builder.set_meta(SavedTensorSliceMeta()).build().to_bytes() == b"\x0a\x00"
    builder.meta_builder().add_tensor(SavedSliceMeta(name="c"))
    builder.data_builder().set_name("c")
    assert builder.has_data() and builder.meta.tensor[0].name == "c"
    assert builder.clear_meta().clear_data().build().to_bytes() == b""


def test_variant_tensor_data():
    variant = VariantTensorDataProto.new_builder().set_type_name("é").set_metadata(bytearray(b"\0"))
    variant.add_tensors(TensorProto(dtype=1)).add_tensors_builder().set_dtype("DT_INT32")
    assert variant.build().to_bytes().hex() == "0a02c3a9" + "120100" + "1a020801" + "1a020803"
    tensor = TensorProto.new_builder().add_variant_val(variant).add_all_variant_val([variant.clear_tensors()])
    tensor.add_variant_val(0, variant.clear_metadata()).set_variant_val(2, variant.clear_type_name())
    tensor.variant_val_builder(2).set_type_name("z")
    assert [(v.type_name, len(v.tensors)) for v in tensor.variant_val] == [("é", 0), ("é", 2), ("z", 0)]
    assert len(tensor.remove_variant_val(1).variant_val) == 2
    assert not tensor.clear_variant_val().variant_val


def test_bundle_header_enum():
    builder = BundleHeaderProto.new_builder()
    assert builder.set_endianness(BundleHeaderProto.BIG).build().to_bytes() == b"\x10\x01"
    assert builder.set_endianness("LITTLE").endianness == 0
    assert BundleHeaderProto.Endianness.Name(1) == "BIG"
    assert BundleHeaderProto.Endianness.Value("BIG") == 1
    with pytest.raises(ValueError, match=r"BundleHeaderProto\.endianness.*_value"):
        builder.set_endianness(7)
    assert builder.set_endianness_value(7).build().to_bytes() == b"\x10\x07"
    assert builder.clear_endianness().endianness == BundleHeaderProto.LITTLE


def test_bundle_header_merge_version():
    builder = BundleHeaderProto.new_builder().merge_version(VersionDef(producer=1, bad_consumers=[1]))
    builder.merge_version(VersionDef(producer=2, bad_consumers=[2]))
    assert builder.version == VersionDef(producer=2, bad_consumers=[1, 2])


def test_bundle_header_unknown_fields():
    unknown = bytes.fromhex("4805" + "52026869" + "5d01000000" + "610200000000000000" + "6b08016c")
    header = BundleHeaderProto.parse_from(b"\x08\x01" + unknown)
    fields = header.unknown_fields()
    assert list(fields[:4]) == [(9, 0, 5), (10, 2, b"hi"), (11, 5, 1), (12, 1, 2)]
    assert fields.to_bytes() == unknown
    assert header.to_builder().set_num_shards(2).build().to_bytes() == b"\x08\x02" + unknown
    assert (
        BundleHeaderProto.new_builder().merge_unknown_fields(UnknownFieldSet(header)).unknown_fields()
        == fields
    )
    assert header.to_builder().merge_unknown_fields(fields).build().to_bytes() == b"\x08\x01" + unknown * 2
    with pytest.raises(ValueError, match="num_shards"):
        header.to_builder().set_unknown_fields(b"\x08\x01")


def test_setting_unknown_fields_keeps_those_of_children():
    builder = BundleHeaderProto.parse_from(bytes.fromhex("1a024807" + "4805")).to_builder()
    version = builder.version_builder()
    builder.build().to_bytes()
    builder.set_unknown_fields(b"\x50\x06")
    version.set_producer(1)
    assert builder.build().to_bytes().hex() == "1a0408014807" + "5006"


def test_bundle_header_by_descriptor():
    fields = BundleHeaderProto.DESCRIPTOR.fields_by_name
    builder = (
        BundleHeaderProto.new_builder().set_field(fields["num_shards"], 4).set_field("endianness", "BIG")
    )
    version = builder.field_builder("version").set_field("bad_consumers", [1, 2])
    version.add_repeated_field("bad_consumers", 3).set_repeated_field("bad_consumers", 0, 9)
    assert builder.build().to_bytes().hex() == "0804" + "1001" + "1a051a03090203"
    assert builder.field("num_shards") == 4
    assert list(builder.all_fields()) == [fields["num_shards"], fields["endianness"], fields["version"]]
    assert builder.has_field("version") and not builder.clear_field(fields["version"]).has_field("version")
    with pytest.raises(ValueError, match="no field"):
        builder.set_field(OpDef.DESCRIPTOR.fields_by_name["name"], "x")
    with pytest.raises(TypeError, match="not a repeated"):
        builder.add_repeated_field("num_shards", 1)


def test_tensor_metadata():
    assert TensorMetadata.DESCRIPTOR.full_name == "tensorflow.data.experimental.TensorMetadata"
    assert (TensorMetadata.TENSOR_SHAPE_FIELD_NUMBER, TensorMetadata.TENSOR_SIZE_BYTES_FIELD_NUMBER) == (2, 3)
    builder = (
        TensorMetadata.new_builder()
        .set_tensor_shape(SHAPE)
        .merge_tensor_shape(SHAPE)
        .set_tensor_size_bytes(-1)
    )
    builder.tensor_shape_builder().remove_dim(0)
    assert builder.build() == TensorMetadata(tensor_shape=SHAPE, tensor_size_bytes=-1)
    assert builder.clear_tensor_shape().build().serialized_size() == 11
    assert builder.clear_tensor_size_bytes().build().serialized_size() == 0


def test_op_list_through_meta_info():
    info = MetaGraphDef.MetaInfoDef.new_builder()
    ops = info.stripped_op_list_builder()
    assert info.has_stripped_op_list()
    ops.add_op(OpDef(name="Add")).add_op(0, OpDef.new_builder().set_name("Abs")).op_builder(
        1
    ).set_is_stateful(True)
    built = info.build()
    assert built.stripped_op_list == OpList(op=[{"name": "Abs"}, {"name": "Add", "is_stateful": True}])
    assert len(ops.clear().add_all_op([OpDef()]).op) == len(info.stripped_op_list.op) == 1
    assert len(built.stripped_op_list.op) == 2
    info.clear_stripped_op_list()
    ops.add_op(OpDef())
    assert not info.has_stripped_op_list()
