"""The rules of the table, the ordered code and the bundle, on hand-made and damaged files."""

import shutil
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfproto
from tests import corpus
from tests.formats.handmade import block, bundle, entry, masked, table, varint
from tfproto.formats import checkpoints
from tfproto.formats.checkpoints._storage import _ordered_code

FIXTURES = corpus.FIXTURES / "checkpoints"


@pytest.mark.parametrize(
    ("value", "code"), [(-1, "7f"), (0, "80"), (63, "bf"), (64, "c040"), (8192, "e02000"), (-65, "3fbf")]
)
def test_signed_ordered_code(value, code):
    assert _ordered_code.signed(value).hex() == code


def test_slice_keys():
    assert _ordered_code.slice_key(b"w", [(2, 2), (0, -1)]).hex() == "00770001" + "0102" + "8282807f"
    assert _ordered_code.slice_key(b"\0\xff", []).hex() == "00" + "00ffff00" + "0001" + "00"


@given(st.lists(st.tuples(st.binary(max_size=3), st.integers(-(2**63), 2**63 - 1))))
def test_the_ordered_code_keeps_order(pairs):
    assert sorted(pairs) == sorted(pairs, key=lambda pair: _ordered_code.slice_key(pair[0], [(pair[1], 0)]))


def test_snappy_blocks(tmp_path):
    assert checkpoints.open(bundle(tmp_path, {b"w": entry("INT8", [2], b"\1\2")}, b"\1\2", snappy=True))[
        "w"
    ].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("dtype", "data", "values"),
    [
        ("INT32", struct.pack(">2i", 1, -2), [1, -2]),
        ("COMPLEX64", struct.pack(">4f", 1, 2, 3, 4), [1 + 2j, 3 + 4j]),
        ("BFLOAT16", b"\x3f\x80\x40\x00", [1, 2]),
    ],
)
def test_big_endian_numbers(tmp_path, dtype, data, values):
    checkpoint = checkpoints.open(bundle(tmp_path, {b"w": entry(dtype, [2], data)}, data, endianness="BIG"))
    assert checkpoint["w"].tolist() == values
    assert checkpoint.read("w", 1) == values[1]


def test_big_endian_strings(tmp_path):
    lengths = struct.pack(">II", 1, 2)
    rest = struct.pack(">I", masked(lengths)) + b"abc"
    entries = {b"w": entry("STRING", [2], b"\1\2" + rest, crc32c=masked(lengths + rest))}
    assert checkpoints.open(bundle(tmp_path, entries, b"\1\2" + rest, endianness="BIG"))["w"].tolist() == [
        b"a",
        b"bc",
    ]


def test_the_headers_version_rules(tmp_path):
    assert len(checkpoints.open(bundle(tmp_path, {}, version={"producer": 9, "bad_consumers": [2]}))) == 0
    for version in ({"min_consumer": 2}, {"bad_consumers": [1]}):
        with pytest.raises(tfproto.UnsupportedError, match="consumer"):
            checkpoints.open(bundle(tmp_path, {}, version=version))


def test_a_name_that_is_not_utf8_survives_a_copy(tmp_path):
    original = checkpoints.open(bundle(tmp_path, {b"\xe9": entry("INT8", [], b"\1")}, b"\1"))
    checkpoints.save(tmp_path / "copy", original)
    assert b"\xe9" in (tmp_path / "copy.index").read_bytes()


@pytest.mark.parametrize(
    ("extents", "words"),
    [
        ([(0, 2), (3, 3)], r"no stored slice holds \[2:3\]"),
        ([(0, 4), (3, 3)], r"overlap at \[3:4\]"),
        ([(0, 4), (3, 2)], r"overlap at \[3:4\]"),
        ([(0, 2), (2, 5)], r"\[2:7\] does not lie within"),
    ],
)
def test_slices_that_do_not_tile_name_the_range(tmp_path, extents, words):
    entries = {b"w": entry("INT8", [6], slices=[{"extent": [{"start": s, "length": n}]} for s, n in extents])}
    entries |= {b"\0w\0\1\1\1" + bytes([128 + s, 128 + n]): entry("INT8", [n], bytes(n)) for s, n in extents}
    with pytest.raises(tfproto.DecodeError, match=words):
        checkpoints.open(bundle(tmp_path, entries, bytes(9)))["w"]


@pytest.mark.parametrize(
    "false",
    [
        entry("FLOAT", [2**40], size=2**42),
        entry("FLOAT", [2**40], b"1234"),
        entry("STRING", [2**40], b"1234"),
        entry("STRING", [1], size=2**50),
        entry("VARIANT", [2**40], size=2**40),
        entry("FLOAT", [1], b"1234", offset=-1),
        entry("FLOAT", [1], b"1234", offset=2**62),
        entry("FLOAT", [1], b"1234", shard_id=1),
        entry("FLOAT", [-1], size=-4),
        entry("FLOAT", [2**40], slices=[{"extent": [{}]}]),
    ],
)
def test_false_claims_behind_valid_checksums(tmp_path, false):
    checkpoint = checkpoints.open(
        bundle(tmp_path, {b"bad": false, b"good": entry("UINT8", [], b"1")}, b"1234")
    )
    with pytest.raises(tfproto.DecodeError, match="tensor 'bad'"):
        checkpoint["bad"]
    assert checkpoint["good"] == ord("1")


LONG_KEYS = b"\0" + varint(50_000) + b"\0" + b"k" * 50_000
LONG_KEYS += b"".join(varint(50_000 + n) + b"\1\0k" for n in range(5_000)) + struct.pack("<II", 0, 1)


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        (table(block([(b"", b""), (b"b", b""), (b"a", b"")])), "out of order"),
        (table(block([(b"", b""), (b"\xff\xff", b"")])), "disagree with the index"),
        (table(block([(b"w", b"")])), "no header"),
        (table(b"\0\0\x7f" + struct.pack("<II", 0, 1)), "runs past"),
        (table(struct.pack("<I", 2**31)), "restart list"),
        (table(b"\xff\xff\xff\xff\x07\0", kind=1), "cannot expand"),
        (table(block([]), kind=2), "unknown compression"),
        (table(LONG_KEYS), "times its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_tables(tmp_path, stored, words):
    (tmp_path / "m.index").write_bytes(stored)
    with pytest.raises(tfproto.DecodeError, match=words):
        checkpoints.open(tmp_path / "m")


def test_every_flipped_index_byte_is_a_checksum_error(tmp_path):
    original = (FIXTURES / "v2_sharded/model.index").read_bytes()
    for position in range(len(original)):
        (tmp_path / "m.index").write_bytes(
            original[:position] + bytes([original[position] ^ 1]) + original[position + 1 :]
        )
        with pytest.raises(tfproto.ChecksumError, match=r"m\.index"):
            checkpoints.open(tmp_path / "m")


@pytest.mark.parametrize(
    ("name", "shard"), [("v1_sharded", "model-00001-of-00002"), ("v2_sharded", "model.data-00001-of-00002")]
)
def test_a_cut_missing_or_unfetched_shard_is_named(tmp_path, name, shard):
    path = shutil.copytree(FIXTURES / name, tmp_path / name) / shard
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(tfproto.TruncatedError, match=shard):
        checkpoints.open(path.parent).load()
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 3\n")
    with pytest.raises(tfproto.DecodeError, match=f"{shard}.*Git LFS"):
        checkpoints.open(path.parent).load()
    path.unlink()
    with pytest.raises(FileNotFoundError, match=shard):
        checkpoints.open(path.parent).load()


def odd_bools(folder):
    return bundle(folder, {b"flags": entry("BOOL", [4], b"\0\1\2\xff")}, b"\0\1\2\xff")


def test_a_bool_byte_other_than_0_or_1_is_true(tmp_path):
    checkpoint = checkpoints.open(odd_bools(tmp_path))
    assert checkpoint["flags"].tobytes() == next(checkpoint.scan("flags")).tobytes() == b"\0\1\1\1"
    assert checkpoint.read("flags", slice(2, 4)).tobytes() == b"\1\1"


def test_so_is_that_of_a_scalar(tmp_path):
    prefix = bundle(tmp_path, {b"flag": entry("BOOL", [], b"\2")}, b"\2")
    assert checkpoints.open(prefix)["flag"].tobytes() == b"\1"


@pytest.mark.live
def test_tensorflow_takes_such_a_byte_for_true_too(tmp_path, tf):
    assert tf.train.load_variable(str(odd_bools(tmp_path)), "flags").tolist() == [False, True, True, True]
