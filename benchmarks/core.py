"""Delimited streams, import time and Builders."""

import io
import timeit
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random

from google.protobuf import proto

import tfproto
from benchmarks.timing import Row, drain, python, race


def run(folder: Path) -> Iterator[Row]:
    from tensorflow.python.client import pywrap_tf_session as session

    random = Random(0)
    small = [
        tfproto.TensorMetadata(
            tensor_shape={"dim": [{"size": random.randrange(1, 1000)} for _ in range(random.randrange(4))]},
            tensor_size_bytes=random.randrange(1 << 20),
        )
        for _ in range(200_000)
    ]
    ops = tfproto.OpList.parse_from(session.TF_GetBuffer(session.TF_GetAllOpList())).op
    yield from streams("small TensorMetadata of uneven sizes", small, folder)
    yield from streams("real OpDefs", list(ops) * 20, folder)

    peer = partial(python, "-c", "import tensorflow.core.framework.op_def_pb2")
    bare, with_class = "import tfproto", "from tfproto import OpDef"
    times, peer_times = race(partial(python, "-c", bare), peer, rounds=3)
    yield Row(f"`{bare}`, whole process", "one TensorFlow `_pb2`", times, peer_times)
    # The peer takes seconds, so its runs serve both rows.
    times, _ = race(partial(python, "-c", with_class), tuple, rounds=3)
    yield Row(f"`{with_class}`, whole process", "one TensorFlow `_pb2`", times, peer_times)

    names = {"builder": tfproto.OpDef.new_builder(), "op": tfproto.OpDef()}
    names |= {"header": tfproto.BundleHeaderProto(), "building": tfproto.BundleHeaderProto.new_builder()}
    for kind, setter, assignment in [
        ("int", "building.set_num_shards(5)", "header.num_shards = 5"),
        ("string", "builder.set_name('Add')", "op.name = 'Add'"),
    ]:
        ours, peer = (
            partial(timeit.timeit, code, globals=names, number=300_000) for code in (setter, assignment)
        )
        yield Row(f"Builder setter, {kind}", "raw assignment", *race(ours, peer, per=300_000))


def streams(label: str, messages: list, folder: Path) -> Iterator[Row]:
    cls, path = type(messages[0]), folder / "stream.bin"
    tfproto.write_delimited(path, messages)

    def peer_read() -> None:
        with open(path, "rb") as file:
            while proto.parse_length_prefixed(cls, file) is not None:
                pass

    def peer_write() -> bytes:
        stream = io.BytesIO()
        for message in messages:
            proto.serialize_length_prefixed(message, stream)
        return stream.getvalue()

    def visit_batches() -> None:
        drain(chain.from_iterable(tfproto.read_delimited_batches(path, cls)))

    def read_one_by_one() -> None:
        with open(path, "rb") as file:
            while cls.parse_delimited_from(file) is not None:
                pass

    def write_one_by_one() -> bytes:
        stream = io.BytesIO()
        for message in messages:
            message.write_delimited_to(stream)
        return stream.getvalue()

    assert write_one_by_one() == peer_write() == path.read_bytes()
    with open(path, "rb") as file:
        assert list(iter(partial(cls.parse_delimited_from, file), None)) == messages

    jobs = {
        "read_delimited": (lambda: drain(tfproto.read_delimited(path, cls)), peer_read),
        "read_delimited_batches": (visit_batches, peer_read),
        "write_delimited": (lambda: tfproto.write_delimited(io.BytesIO(), messages), peer_write),
        "parse_delimited_from": (read_one_by_one, peer_read),
        "write_delimited_to": (write_one_by_one, peer_write),
    }
    for name, (ours, peer) in jobs.items():
        peer_name = "`parse_length_prefixed`" if peer is peer_read else "`serialize_length_prefixed`"
        yield Row(f"`{name}`, {label}", peer_name, *race(ours, peer))
