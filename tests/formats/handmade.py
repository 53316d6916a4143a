"""Files that TensorFlow will not write, made from the formats' rules alone."""

import struct

import cramjam
from fastcrc import crc32

from tfproto import BundleEntryProto, BundleHeaderProto


def masked(data):
    crc = crc32.iscsi(bytes(data))
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32


def varint(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def record(data, length=None):
    header = struct.pack("<Q", len(data) if length is None else length)
    return header + struct.pack("<I", masked(header)) + data + struct.pack("<I", masked(data))


def block(entries):
    body = b"".join(b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in entries)
    return body + struct.pack("<II", 0, 1)


def table(data_block, kind=0):
    """A table of one data block, given as it is stored."""
    out = bytearray()

    def add(contents, kind=0):
        handle = varint(len(out)) + varint(len(contents))
        out.extend(contents + bytes([kind]) + struct.pack("<I", masked(contents + bytes([kind]))))
        return handle

    data = add(data_block, kind)
    handles = add(block([])) + add(block([(b"\xff", data)]))
    return bytes(out) + handles.ljust(40, b"\0") + bytes.fromhex("57fb808b247547db")


def entry(dtype, shape, data=b"", **fields):
    fields = {"size": len(data), "crc32c": masked(data)} | fields
    return BundleEntryProto(
        dtype=f"DT_{dtype}", shape={"dim": [{"size": size} for size in shape]}, **fields
    ).to_bytes()


def bundle(folder, entries, data=b"", snappy=False, **header):
    stored = block([(b"", BundleHeaderProto(num_shards=1, **header).to_bytes()), *sorted(entries.items())])
    (folder / "m.index").write_bytes(
        table(bytes(cramjam.snappy.compress_raw(stored)), 1) if snappy else table(stored)
    )
    (folder / "m.data-00000-of-00001").write_bytes(data)
    return folder / "m"
