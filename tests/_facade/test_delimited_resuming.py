"""Readers go on after a timeout, and never end cleanly after a fault."""

import asyncio
import errno
import gc
import gzip
import http.client
import io
import itertools
import mmap
import os
import socket
import sys
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfproto
from tests._facade.test_delimited import OPS, STREAM, Trickle
from tfproto import DecodeError, OpDef, aread_delimited, read_delimited, read_delimited_batches
from tfproto._io import _files, _streams

A, BAD = STREAM[:4], b"\x02\x0a\x05"


class Script(io.RawIOBase):
    """Each read gives the next piece, or raises it."""

    def __init__(self, *steps):
        self.steps = [step for step in steps if step != b""]

    def read(self, size):
        step = self.steps.pop(0) if self.steps else b""
        if isinstance(step, BaseException):
            raise step
        if step and step[size:]:
            self.steps.insert(0, step[size:])
        return step and step[:size]

    def readable(self):
        return True

    def readinto(self, buffer):
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Awaited:
    def __init__(self, stream):
        self.stream = stream

    async def read(self, size):
        return self.stream.read(size)


def finish(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("it waited")


# Each returns a function that gives a list of the next messages, which is empty at the end.


def plain(stream, **options):
    reader = read_delimited(stream, OpDef, **options)
    return lambda: listed(next(reader, None))


def batched(stream, **options):
    reader = read_delimited_batches(stream, OpDef, **options)
    return lambda: list(next(reader, []))


def awaited(stream, **options):
    reader = aread_delimited(Awaited(stream), OpDef, **options)
    return lambda: listed(finish(anext(reader, None)))


def single(stream, **options):
    return lambda: listed(OpDef.parser(**options).parse_delimited_from(stream))


def single_awaited(stream, **options):
    reader = Awaited(stream)
    return lambda: listed(finish(OpDef.parser(**options).aparse_delimited_from(reader)))


def listed(message):
    return [] if message is None else [message]


def gather(step, into, passing=()):
    while True:
        try:
            if not (messages := step()):
                return into
            into += messages
        except passing:
            pass


ITERATORS = [plain, batched, awaited]
EACH_ITERATOR = pytest.mark.parametrize("start", ITERATORS)
EACH_READER = pytest.mark.parametrize("start", [*ITERATORS, single, single_awaited])
PAUSES = (TimeoutError, asyncio.TimeoutError, asyncio.CancelledError, BlockingIOError)


def paused(data, cuts, pause):
    cuts = sorted(cuts)
    pieces = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return Script(*(step for piece in pieces for step in (piece, pause())))


@EACH_READER
@given(st.lists(st.integers(0, 220), max_size=8), st.sampled_from([*PAUSES, lambda: None]))
@settings(max_examples=30)
def test_reading_goes_on_after_a_pause_at_any_byte(start, cuts, pause):
    assert gather(start(paused(STREAM, cuts, pause)), [], PAUSES) == OPS


@EACH_ITERATOR
@given(st.lists(st.integers(0, 130), max_size=8))
@settings(max_examples=30)
def test_gzip_is_known_by_its_content_however_it_arrives(start, cuts):
    packed = gzip.compress(STREAM[:7]) + gzip.compress(b"") + gzip.compress(STREAM[7:]) + bytes(9)
    assert gather(start(paused(packed, cuts, TimeoutError)), [], PAUSES) == OPS


@pytest.mark.parametrize("then", [plain, single])
@pytest.mark.parametrize("first", [plain, single])
def test_another_reader_of_a_socket_goes_on_with_the_same_message(first, then):
    sender, receiver = socket.socketpair()
    with sender, receiver:
        receiver.settimeout(0.01)
        sender.sendall(A[:2])
        with pytest.raises(TimeoutError):
            first(receiver)()
        sender.sendall(A[2:] + A)
        sender.close()
        assert gather(then(receiver), []) == [OPS[0]] * 2


def test_what_is_kept_for_a_stream_goes_when_it_moves_or_is_dropped():
    stream = io.BytesIO(A + A[:2])
    with pytest.raises(tfproto.TruncatedError):
        gather(single(stream), [])
    stream.seek(0)
    assert single(stream)() == OPS[:1]
    with pytest.raises(tfproto.TruncatedError):
        single(stream)()
    key = id(stream)
    assert key in _streams.leftovers
    del stream
    gc.collect()
    assert key not in _streams.leftovers


@pytest.mark.parametrize("buffering", [0, -1])
@pytest.mark.parametrize("start", [plain, batched, single])
def test_a_non_blocking_pipe_can_be_polled(start, buffering):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with open(reader, "rb", buffering) as stream, open(writer, "wb", 0) as sink:
        step = start(stream)
        for byte in A:
            with pytest.raises(BlockingIOError):
                step()
            sink.write(bytes([byte]))
        assert step() == OPS[:1]


def test_asyncio_timeouts_lose_nothing_and_one_message_takes_no_byte_past_it():
    async def main():
        reader = asyncio.StreamReader()
        messages = aread_delimited(reader, OpDef)
        for read, tail in (lambda: OpDef.aparse_delimited_from(reader), b"tail"), (messages.__anext__, b""):
            reader.feed_data(A[:2])
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(read(), 0.01)
            reader.feed_data(A[2:] + tail)
            assert (await read(), await reader.read(len(tail))) == (OPS[0], tail)
        reader.feed_eof()
        assert await OpDef.aparse_delimited_from(reader) is None

    asyncio.run(main())


@EACH_READER
@pytest.mark.parametrize(
    ("tail", "error"),
    [
        (b"\x80", tfproto.TruncatedError),
        (A[:2], tfproto.TruncatedError),
        (b"\x0a" + bytes(10), tfproto.LimitError),
        (b"\x80" * 10 + A, DecodeError),
    ],
)
def test_a_fault_in_the_framing_is_raised_for_ever(start, tail, error):
    step, seen = start(Trickle(A + tail, 3), max_size=9), []
    for _ in range(3):
        with pytest.raises(error):
            gather(step, seen)
    assert seen == OPS[:1]


@EACH_ITERATOR
@pytest.mark.parametrize(
    ("failure", "error"),
    [
        (BAD, DecodeError),
        (ConnectionResetError(), ConnectionResetError),
        (OSError(errno.ETIMEDOUT, "the peer is dead"), TimeoutError),
        (StopAsyncIteration(), tfproto.Error),
    ],
)
def test_so_is_a_bad_message_or_a_broken_stream(start, failure, error):
    step, seen = start(Script(A, failure, A)), []
    for _ in range(3):
        with pytest.raises(error):
            gather(step, seen)
    assert seen == OPS[:1]


def response_of(body, length):
    """What `urlopen` gives for a server that promises some length, sends a body and hangs up."""
    server, client = socket.socketpair()
    with server, client:
        server.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (length, body))
        response = http.client.HTTPResponse(client)
        response.begin()
    return response


@pytest.mark.parametrize("start", [plain, batched, single])
@pytest.mark.parametrize("wrap", [lambda response: response, io.BufferedReader])
def test_a_response_that_is_cut_between_two_messages_does_not_end_cleanly(start, wrap):
    assert gather(start(wrap(response_of(A, len(A)))), []) == OPS[:1]
    step, seen = start(wrap(response_of(A, 2 * len(A)))), []
    for _ in range(2):
        with pytest.raises(tfproto.TruncatedError, match="closed 4 bytes before"):
            gather(step, seen)
    assert seen == OPS[:1]


def test_a_response_that_is_cut_between_two_fields_is_not_a_message():
    with pytest.raises(tfproto.TruncatedError):
        OpDef.parse_from(response_of(A[1:], 100))


class LibraryTimeoutError(Exception):
    """As urllib3 has one, after which its response reads as empty."""


@EACH_READER
@pytest.mark.parametrize("failure", [KeyboardInterrupt, LibraryTimeoutError])
@pytest.mark.parametrize("cut", [0, 2])
def test_no_reader_goes_on_after_an_interruption_that_may_have_cost_bytes(start, failure, cut):
    stream, seen = Script(A + A[:cut], failure()), []
    step = start(stream)
    with pytest.raises(failure):
        gather(step, seen)
    for _ in range(2):
        with pytest.raises(tfproto.Error, match=f"interrupted by {failure.__name__}"):
            step()
    assert seen == OPS[:1]


@pytest.mark.parametrize("then", [plain, single, lambda stream: lambda: OpDef.parse_from(stream)])
@pytest.mark.parametrize("first", [plain, single])
def test_a_new_reader_of_a_broken_stream_raises_too(first, then):
    stream = Script(A, ConnectionResetError())
    with pytest.raises(ConnectionResetError):
        gather(first(stream), [])
    with pytest.raises(tfproto.Error, match="cannot go on"):
        then(stream)()


@pytest.mark.parametrize("start", [plain, batched, single])
def test_a_timeout_that_closes_the_stream_is_no_pause(start):
    class Closing(Script):
        def read(self, size):
            try:
                return super().read(size)
            except TimeoutError:
                self.close()
                raise

    step = start(Closing(A, TimeoutError()))
    for _ in range(3):
        with pytest.raises((TimeoutError, tfproto.Error)):
            gather(step, [])


def test_a_cancelled_read_of_an_async_file_is_no_pause():
    file = Awaited(Script(A, asyncio.CancelledError(), A))
    file.seek = None
    reader = aread_delimited(file, OpDef)
    assert finish(anext(reader)) == OPS[0]
    for error in (asyncio.CancelledError, tfproto.Error):
        with pytest.raises(error):
            finish(anext(reader))


@pytest.mark.parametrize(
    ("start", "pack"),
    [(plain, bytes), (plain, gzip.compress), (batched, bytes), (single, bytes), (awaited, bytes)],
)
@pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnraisableExceptionWarning"
)  # From generators as they close.
def test_ctrl_c_in_any_call_loses_nothing_or_keeps_raising(start, pack):
    def run(target):
        """Interrupt the call of that number, and return how many calls there were."""
        calls = itertools.count()

        def interrupt(frame, event, argument):
            if (
                event in ("call", "c_return")
                and "tfproto" in frame.f_code.co_filename
                and next(calls) == target
            ):
                raise KeyboardInterrupt

        step, seen = start(Trickle(pack(STREAM[:210]), 100)), []
        try:
            sys.setprofile(interrupt)
            gather(step, seen)
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        with suppress(tfproto.Error, ValueError):
            assert gather(step, seen) == OPS[:3], target
        return next(calls)

    total = run(None)
    assert total > 20
    for target in range(total):
        run(target)


@pytest.mark.parametrize("start", [plain, batched, single])
@pytest.mark.parametrize("tail", [BAD, A[:2], b"\x80" * 10, b"\x7f"])
def test_an_offset_is_the_position_in_the_file(start, tail, tmp_path):
    (path := tmp_path / "headed").write_bytes(b"header" + A + tail)
    with path.open("rb") as file, pytest.raises(DecodeError) as caught:
        file.read(6)
        gather(start(file, max_size=9), [])
    assert (caught.value.path, caught.value.offset) == (str(path), 10)
    assert caught.value.index == (None if start is single else 1)


@EACH_ITERATOR
@pytest.mark.parametrize("step", [1, 100])
def test_on_error_gets_each_bad_message_but_no_cut(start, step):
    errors, seen = [], []
    with pytest.raises(tfproto.TruncatedError):
        gather(start(Trickle(BAD + A + BAD + BAD + A + A[:2], step), on_error=errors.append), seen)
    assert seen == [OPS[0]] * 2
    assert [(each.index, each.offset, each.end) for each in errors] == [(0, 0, 3), (2, 7, 10), (3, 10, 13)]


@EACH_ITERATOR
@pytest.mark.parametrize(("raised", "error"), [(KeyError, KeyError), (StopIteration, tfproto.Error)])
def test_an_on_error_that_raises_stops_the_reader(start, raised, error):
    def refuse(fault):
        raise raised

    step, seen = start(io.BytesIO(A + BAD + A), on_error=refuse), []
    for _ in range(2):
        with pytest.raises(error):
            gather(step, seen)
    assert seen == OPS[:1]


@pytest.mark.parametrize("on_error", ["skip", asyncio.sleep])
def test_on_error_is_checked_by_the_call(on_error):
    with pytest.raises(TypeError, match="on_error"):
        read_delimited(b"", OpDef, on_error=on_error)


@EACH_ITERATOR
def test_damaged_gzip_never_ends_cleanly(start):
    packed = gzip.compress(STREAM)
    damaged = [(packed[:size], tfproto.TruncatedError) for size in range(1, len(packed))]
    damaged += [(packed[:-8] + bytes(4) + packed[-4:], tfproto.ChecksumError), (packed + A, DecodeError)]
    for data, error in damaged:
        step = start(io.BytesIO(data))
        for _ in range(2):
            with pytest.raises(error):
                gather(step, [])


def test_gzip_is_expanded_a_little_at_a_time_and_under_max_size():
    packed = gzip.compress(A + b"\x80\x80\x80\x10" + bytes(1 << 25), 1)
    tracemalloc.start()
    with pytest.raises(tfproto.LimitError) as caught:
        list(read_delimited(packed, OpDef, max_size=1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (caught.value.offset, peak < 2_000_000) == (4, True)
    assert list(read_delimited(gzip.compress(STREAM * 50), OpDef)) == OPS * 50


def test_a_first_message_of_31_bytes_is_not_taken_for_gzip():
    assert gather(plain(Trickle(b"\x1f\x0a\x1d" + b"x" * 29)), []) == [OpDef(name="x" * 29)]


@pytest.mark.parametrize("read", [read_delimited, read_delimited_batches])
@pytest.mark.parametrize("end", ["close", "with", "drop", "exhaust", "fault"])
def test_a_reader_closes_its_own_file(read, end, tmp_path, monkeypatch):
    (path := tmp_path / "ops").write_bytes(STREAM * 9 + BAD * (end == "fault"))
    opened, real_open = [], _files.open_read
    with monkeypatch.context() as patch:
        patch.setattr(_files, "open_read", lambda path: opened.append(real_open(path)) or opened[-1])
        reader = read(path, OpDef)
    assert iter(reader) is reader and next(reader) and not opened[-1].closed
    if end == "close":
        reader.close()
        assert list(reader) == []
    elif end == "with":
        with reader as entered:
            assert entered is reader and isinstance(reader, tfproto.DelimitedReader)
    elif end == "drop":
        del reader
    elif end == "exhaust":
        list(reader)
    else:
        with pytest.raises(DecodeError):
            list(reader)
    assert opened[-1].closed


def test_an_async_reader_is_a_context_manager():
    async def first_and_rest():
        async with aread_delimited(Awaited(io.BytesIO(STREAM)), OpDef) as reader:
            first = await anext(reader)
        return first, [op async for op in reader]

    assert finish(first_and_rest()) == (OPS[0], [])


def test_aclose_ends_the_iteration():
    reader = aread_delimited(Awaited(io.BytesIO(STREAM)), OpDef)
    assert finish(anext(reader)) == OPS[0]
    finish(reader.aclose())
    assert finish(anext(reader, None)) is None


@pytest.mark.parametrize("start", [plain, single])
def test_a_subclass_that_only_overrides_read_is_read_through_that(start):
    class Inverted(io.BytesIO):
        def read(self, size):
            return bytes(255 - byte for byte in super().read(size))

    assert gather(start(Inverted(bytes(255 - byte for byte in A))), []) == OPS[:1]


def test_a_second_task_is_refused_and_costs_the_first_nothing():
    async def main():
        reader = asyncio.StreamReader()
        messages = aread_delimited(reader, OpDef)
        first = asyncio.ensure_future(anext(messages))
        await asyncio.sleep(0)
        with pytest.raises(ValueError, match="already being read"):
            await anext(messages)
        reader.feed_data(STREAM)
        reader.feed_eof()
        return [await first, *[op async for op in messages]]

    assert asyncio.run(main()) == OPS


def test_reading_one_message_at_a_time_uses_a_files_buffer():
    class Counted(io.BytesIO):
        reads = 0

        def readinto(self, buffer):
            self.reads += 1
            return super().readinto(buffer)

    stream = io.BufferedReader(raw := Counted(b"\x05\n\x03Add" * 100))
    assert [OpDef.parse_delimited_from(stream).name for _ in range(100)] == ["Add"] * 100
    assert raw.reads == 1


@given(st.lists(st.integers(0, 130), max_size=8), st.booleans())
@settings(max_examples=30)
def test_a_new_reader_after_every_pause_goes_on_too(cuts, compress):
    stream, seen = paused(gzip.compress(STREAM) if compress else STREAM, cuts, TimeoutError), []
    while stream.steps:
        with suppress(TimeoutError):
            seen.extend(read_delimited(stream, OpDef))
    assert seen == OPS


def test_a_new_reader_of_a_cut_stream_raises_until_the_message_is_whole():
    stream, seen = Script(A + A[:2]), []
    for _ in range(2):
        with pytest.raises(tfproto.TruncatedError):
            gather(plain(stream), seen)
    stream.steps.append(A[2:])
    assert gather(plain(stream), seen) == [OPS[0]] * 2


def test_a_paused_reader_goes_on_after_another_has_finished_its_message():
    stream = Script(A[:2], TimeoutError(), A[2:] + STREAM)
    step = plain(stream)
    with pytest.raises(TimeoutError):
        step()
    assert (single(stream)(), gather(step, [])) == (OPS[:1], OPS)


@pytest.mark.parametrize("wrap", [lambda raw: raw, io.BufferedReader])
def test_parse_from_goes_on_after_a_timeout_or_with_a_higher_limit(wrap):
    stream = wrap(Script(b"\x0a\x01a", TimeoutError(), b"\x2a\x01b"))
    with pytest.raises(TimeoutError):
        OpDef.parse_from(stream)
    with pytest.raises(tfproto.LimitError):
        OpDef.parser(max_size=4).parse_from(stream)
    assert OpDef.parser(max_size=1e6).parse_from(stream) == OpDef(name="a", summary="b")


@pytest.mark.parametrize("start", [plain, single])
def test_a_memory_map_has_offsets(start):
    with mmap.mmap(-1, 13) as mapped, pytest.raises(DecodeError) as caught:
        mapped[:] = b"header" + A + BAD
        mapped.seek(6)
        gather(start(mapped), [])
    assert caught.value.offset == 10
