import asyncio
import bisect
import gzip
import hashlib
import io
import itertools
import os
import pickle
import socket
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfproto
from tests import corpus
from tests._facade import every_message
from tfproto import DelimitedDecoder, OpDef, read_delimited, read_delimited_batches, write_delimited
from tfproto.formats import records

OPS = [OpDef(name="A"), OpDef(), OpDef(name="x" * 200), OpDef(name="y" * 20_000)]
STREAM = (
    b"\x03\x0a\x01A"
    + b"\x00"
    + b"\xcb\x01\x0a\xc8\x01"
    + b"x" * 200
    + b"\xa4\x9c\x01\x0a\xa0\x9c\x01"
    + b"y" * 20_000
)


class Trickle(io.RawIOBase):
    """An unseekable stream that moves a few bytes in each call."""

    def __init__(self, data=b"", step=1):
        self.inner, self.step = io.BytesIO(data), step

    def readinto(self, buffer):
        return self.inner.readinto(memoryview(buffer)[: self.step])

    def write(self, data):
        return self.inner.write(data[: self.step])


def by_batches(stream, cls, **options):
    for batch in read_delimited_batches(stream, cls, **options):
        assert len(batch)
        yield from batch


def by_decoder(stream, cls, **options):
    decoder = DelimitedDecoder(cls, **options)
    while data := stream.read(100_000):
        yield from decoder.feed(data)
    decoder.close()


def by_asyncio(stream, cls, **options):
    class Reader:
        async def read(self, size):
            return stream.read(size)

    messages, loop = tfproto.aread_delimited(Reader(), cls, **options), asyncio.new_event_loop()
    try:
        while (message := loop.run_until_complete(anext(messages, None))) is not None:
            yield message
    finally:
        loop.close()


READERS = pytest.mark.parametrize("read", [read_delimited, by_batches, by_decoder, by_asyncio])


@corpus.each("streams")
def test_streams_read_and_write_back_to_the_same_bytes(path, expected):
    cls = every_message.classes()[expected["message"]]
    messages, written = list(read_delimited(path, cls)), io.BytesIO()
    assert [hashlib.sha256(message.to_bytes()).hexdigest() for message in messages] == expected["sha256"]
    assert list(by_batches(path, cls)) == messages
    assert write_delimited(written, messages) == expected["count"]
    assert written.getvalue() == path.read_bytes()


@READERS
@pytest.mark.parametrize("step", [1, 7, 10**6])
def test_short_reads(read, step):
    assert list(read(Trickle(STREAM, step), OpDef)) == OPS


@pytest.mark.parametrize("step", [1, 10**6])
def test_short_writes(step):
    stream = Trickle(step=step)
    assert write_delimited(stream, [OPS[0].to_builder(), *OPS[1:]]) == 4
    assert stream.inner.getvalue() == STREAM


@READERS
@pytest.mark.parametrize("step", [1, 10**6])
@pytest.mark.parametrize(
    ("tail", "error", "words"),
    [
        (b"\x80", tfproto.TruncatedError, "inside a length prefix"),
        (b"\x05\x0a", tfproto.TruncatedError, "after 1 of its 5 bytes"),
        (b"\xff\xff\xff\xff\x07abc", tfproto.TruncatedError, "after 3 of its 2,147,483,647"),
        (b"\xff\xff\xff\xff\x0f", tfproto.LimitError, "max_size"),
        (b"\x80" * 10 + b"\x00", tfproto.DecodeError, "overlong"),
        (b"\x02\x0a\x05" + b"\x00", tfproto.DecodeError, "not a valid tensorflow.OpDef"),
        (b"\x03\x0a\x01\xff" + b"\x80" * 11, tfproto.DecodeError, "not a valid tensorflow.OpDef"),
    ],
)
def test_a_fault_comes_after_the_good_messages_with_its_place(read, step, tail, error, words):
    seen = []
    with pytest.raises(error, match=words) as caught:
        seen.extend(read(Trickle(STREAM[:210] + tail, step), OpDef))
    assert type(caught.value) is error
    assert (seen, caught.value.index, caught.value.offset) == (OPS[:3], 3, 210)


@READERS
@pytest.mark.parametrize(("max_size", "count"), [(0, 0), (3, 2), (202, 2), (203, 3)])
def test_max_size(read, max_size, count):
    with pytest.raises(tfproto.LimitError) as caught:
        list(read(io.BytesIO(STREAM), OpDef, max_size=max_size))
    assert caught.value.index == count


@given(
    st.lists(st.sampled_from([b"\x00", b"\x80", b"\x02", b"\x0a", b"\x01", b"A", b"\xff", STREAM[:4]])),
    st.integers(1, 9),
)
def test_all_readers_agree_with_reading_one_at_a_time(pieces, step):
    def outcome(messages):
        seen = []
        try:
            seen.extend(messages)
        except tfproto.DecodeError as error:
            return seen, type(error)
        return seen, None

    data = b"".join(pieces)
    stream = io.BytesIO(data)
    wanted = outcome(iter(lambda: OpDef.parse_delimited_from(stream), None))
    for read in (read_delimited, by_batches, by_decoder):
        assert outcome(read(Trickle(data, step), OpDef)) == outcome(read(io.BytesIO(data), OpDef)) == wanted


@pytest.mark.parametrize("read", [read_delimited, by_batches])
@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: s.makefile("rb"), lambda s: s.makefile("rb", 0)])
def test_a_live_socket_yields_each_message_as_it_arrives(read, wrap):
    sender, receiver = socket.socketpair()
    with sender, receiver:
        receiver.settimeout(10)
        messages = read(wrap(receiver), OpDef)
        for op in OPS:
            op.write_delimited_to(sender)
            assert next(messages) == op


def test_a_stream_that_only_has_a_blocking_read_is_not_read_ahead():
    inner = io.BytesIO(STREAM)
    stream = type("OnlyRead", (), {"read": lambda self, size: inner.read(size)})()
    assert next(read_delimited(stream, OpDef)) == OPS[0]
    assert inner.tell() == 4


def test_an_empty_non_blocking_pipe_is_not_an_end():
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with open(reader, "rb", 0) as stream, open(writer, "wb"), pytest.raises(BlockingIOError):
        list(read_delimited(stream, OpDef))


def test_gzip_streams_whole_and_cut():
    packed = gzip.compress(STREAM)
    assert list(read_delimited(gzip.GzipFile(fileobj=io.BytesIO(packed)), OpDef)) == OPS
    with pytest.raises(tfproto.TruncatedError):
        list(read_delimited(gzip.GzipFile(fileobj=io.BytesIO(packed[:-4])), OpDef))


@pytest.mark.parametrize(
    "call",
    [
        lambda stream: list(read_delimited(stream, OpDef)),
        lambda stream: write_delimited(stream, []),
        OpDef.parse_from,
        OpDef.parse_delimited_from,
        OpDef().write_to,
    ],
)
def test_a_text_mode_stream_is_named(call):
    with pytest.raises(TypeError, match="text mode"):
        call(io.StringIO("x"))


def test_errors_name_the_file(tmp_path):
    (path := tmp_path / "cut.bin").write_bytes(STREAM[:-1])
    with pytest.raises(tfproto.TruncatedError) as caught:
        list(read_delimited(path, OpDef))
    assert caught.value.path == str(path)


def test_a_false_size_allocates_nothing_like_it():
    tracemalloc.start()
    with pytest.raises(tfproto.TruncatedError):
        OpDef.parse_delimited_from(Trickle(b"\xff\xff\xff\xff\x07abc"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000


def test_a_wrong_item_leaves_the_old_file(tmp_path):
    (path := tmp_path / "ops.bin").write_bytes(b"old")
    with pytest.raises(TypeError, match="message or a Builder"):
        write_delimited(path, [OpDef(), b"bytes"])
    assert (os.listdir(tmp_path), path.read_bytes()) == (["ops.bin"], b"old")


@pytest.mark.parametrize(("position", "error"), [(10, tfproto.DecodeError), (-6, tfproto.ChecksumError)])
def test_a_damaged_gzip_stream_is_a_typed_error(position, error):
    packed = bytearray(gzip.compress(STREAM))
    packed[position] ^= 0xFF
    with pytest.raises(error, match="index"):
        list(read_delimited(gzip.GzipFile(fileobj=io.BytesIO(packed)), OpDef))


@READERS
@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 9, 125, 126, 300]), st.integers(1, 40)), max_size=6),
    st.sampled_from([257, 300, 1000, 100_000]),
    st.integers(0, 130),
)
@settings(max_examples=40)
def test_runs_of_small_messages_are_framed_as_single_ones_are(read, runs, step, cut):
    ops = [OpDef(name="n" * size) for size, count in runs for _ in range(count)]
    frames = [io.BytesIO() for _ in ops]
    for op, frame in zip(ops, frames, strict=True):
        op.write_delimited_to(frame)
    data = b"".join(frame.getvalue() for frame in frames)
    data = data[: max(0, len(data) - cut)]
    ends = [0, *itertools.accumulate(frame.tell() for frame in frames)]
    whole = bisect.bisect_right(ends, len(data)) - 1
    found, place = [], None
    try:
        found.extend(read(Trickle(data, step), OpDef))
    except tfproto.TruncatedError as error:
        place = error.index, error.offset
    assert found == ops[:whole]
    assert place == (None if ends[whole] == len(data) else (whole, ends[whole]))


@pytest.mark.parametrize("read", [read_delimited, read_delimited_batches, tfproto.aread_delimited])
def test_arguments_are_checked_by_the_call(read, tmp_path):
    for source, cls, max_size, error in [
        (b"", OpDef(), 1, TypeError),
        (3, OpDef, 1, TypeError),
        (io.StringIO(), OpDef, 1, TypeError),
        (mock.Mock(), OpDef, "1", TypeError),
        (mock.Mock(), OpDef, -1, ValueError),
        (tmp_path / "absent", OpDef, 1, TypeError if read is tfproto.aread_delimited else FileNotFoundError),
    ]:
        with pytest.raises(error):
            read(source, cls, max_size=max_size)


def test_a_pickled_decoder_keeps_its_place():
    decoder = DelimitedDecoder(OpDef, max_size=300)
    decoder.feed(STREAM[:9])
    again = pickle.loads(pickle.dumps(decoder))
    assert again.feed(STREAM[9:]) == OPS[2:3]
    with pytest.raises(tfproto.LimitError, match="index 3, offset 210"):
        pickle.loads(pickle.dumps(again)).close()


@pytest.mark.parametrize("read", [read_delimited, by_batches, by_asyncio])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("sizes", [(3, 3, 4), (200,), (1, 0, 300)])
@pytest.mark.parametrize(("width", "order"), list(itertools.product([4, 8], ["big", "little"])))
def test_lengths_of_fixed_width_are_named_before_any_message(read, pack, sizes, width, order):
    payloads = [OpDef(name="n" * size).to_bytes() for size in sizes]
    data = b"".join(len(each).to_bytes(width, order) + each for each in payloads)
    with pytest.raises(tfproto.DecodeError, match=f"{width}-byte {order}-endian"):
        next(read(io.BytesIO(pack(data)), OpDef))


@pytest.mark.parametrize("empty", range(10))
@pytest.mark.parametrize("rest", [[], OPS[:1], OPS[:1] * 3, OPS, OPS[2:]])
def test_a_stream_may_start_with_empty_messages(empty, rest):
    write_delimited(stream := io.BytesIO(), ops := [OpDef()] * empty + rest)
    assert list(read_delimited(stream.getvalue(), OpDef)) == ops


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
@pytest.mark.parametrize("size", [0, 8, 254, 100_000])
def test_a_tfrecord_file_is_named_with_the_call_that_reads_it(tmp_path, compression, size):
    records.write(path := tmp_path / "data", [OpDef(name="n" * size)] * 2, compression=compression)
    for call in (
        lambda: next(read_delimited(path, OpDef, on_error=print)),
        lambda: tfproto.load(path, OpDef),
        lambda: write_delimited(path, OPS, append=True),
    ):
        with pytest.raises(tfproto.DecodeError, match=r"TFRecord.*records\.read"):
            call()


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize(
    ("name", "call"),
    [("a.tfrecord", "records.write"), ("a.jsonl.gz", "write_jsonl"), ("a.pbtxt", "tfproto.save")],
)
def test_the_name_of_another_format_is_refused(tmp_path, name, call, append):
    with pytest.raises(tfproto.errors.UsageError, match=call):
        write_delimited(tmp_path / name, OPS, append=append)
    assert not os.listdir(tmp_path)
