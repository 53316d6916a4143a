"""The kernel's scan of event logs gives what its plain twin gives."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests._kernel.both_paths import agree
from tfproto import Event, _kernel
from tfproto._wire import _varint
from tfproto.formats import events, records

pytestmark = [
    pytest.mark.skipif(not _kernel.loops, reason="there is no kernel"),
    pytest.mark.filterwarnings("ignore::tfproto.errors.OddValueWarning"),
]
LOGS = "memory://kernel_scalars"


def field(number, data):
    return bytes([number << 3 | 2]) + _varint.encode(len(data)) + data


def fields(number, contents):
    return contents.map(lambda data: field(number, data))


def message(*parts):
    """The parts in their usual order, or any of them in any order and number."""
    usual = st.tuples(*parts)
    return st.one_of(usual, usual, usual, st.lists(st.one_of(*parts), max_size=5)).map(b"".join)


FOUR, EIGHT = (st.binary(min_size=size, max_size=size) for size in (4, 8))
SHAPES = st.sampled_from(
    [b"", *(field(2, shape) for shape in (b"", b"\x12\2\x08\1", b"\x12\2\x08\2", b"\x18\1"))]
)
TENSORS = st.one_of(
    message(st.just(b"\x08\1"), SHAPES, fields(4, FOUR) | fields(5, FOUR)),
    message(st.just(b"\x08\2"), SHAPES, fields(4, EIGHT) | fields(6, EIGHT)),
    message(
        st.sampled_from([b"\x08\1", b"\x08\2", b"\x08\3", b"\x08\7", b"\x08\x09"]),
        SHAPES,
        st.builds(field, st.sampled_from([4, 5, 6, 8]), EIGHT) | fields(4, FOUR),
    ),
)
PLUGINS = [field(9, field(1, field(1, name))) for name in (b"scalars", b"scalars", b"text", b"hparams")]
VALUES = message(
    st.sampled_from([field(1, b"a"), field(1, b"a"), field(7, b"a"), field(1, b"b" * 200)]),
    fields(8, TENSORS) | FOUR.map(b"\x15".__add__) | st.just(field(5, b"")),
    st.sampled_from([b"", b"", field(9, b"\x20\1"), *PLUGINS]),
)
STEPS = st.sampled_from([0, 1, 2, 300, -1])
EVENTS = message(
    EIGHT.map(b"\x09".__add__),
    STEPS.map(lambda step: Event(step=step).to_bytes()),
    fields(5, st.lists(fields(1, VALUES), max_size=4).map(b"".join)),
)
RESTARTS = STEPS.map(lambda step: Event(step=step, session_log={"status": "START"}).to_bytes())


def assert_paths_agree(first, second=()):
    for name, log in {"1": first, "2": second}.items():
        records.write(f"{LOGS}/tfevents.{name}", [Event(file_version="brain.Event:2").to_bytes(), *log])
    agree(lambda: events.scalars(LOGS))
    return agree(lambda: events.overview(LOGS, strict=False))


@given(*[st.lists(st.one_of(EVENTS, EVENTS.map(bytes), RESTARTS), max_size=6)] * 2)
@settings(max_examples=150)
def test_any_logs(first, second):
    assert_paths_agree(first * 2, second)


@given(EVENTS, st.integers(0, 99), st.binary(max_size=1))
@settings(max_examples=150)
def test_an_event_with_a_wrong_byte_after_a_sound_one(event, place, byte):
    place %= len(event) + 1
    assert_paths_agree([event, event[:place] + byte + event[place + 1 :]])


def test_more_tags_than_the_kernel_remembers():
    values = [
        field(1, b"%d" % (number % 5000)) + b"\x15" + struct.pack("<f", number) for number in range(11000)
    ]
    assert_paths_agree([field(5, field(1, value)) for value in values])
    table = events.scalars(LOGS)
    assert table["tag"].tolist() == [str(int(number) % 5000) for number in table["value"]]
    assert table["value"].tolist() == list(range(11000))


def test_plain_scalars_are_not_parsed_one_by_one(monkeypatch):
    from tfproto.formats.events import _summaries

    tensors = [b"\x08\1" + field(4, struct.pack("<f", 2)), b"\x08\2" + field(6, struct.pack("<d", 3))]
    values = [b"\x15" + struct.pack("<f", 1), *(field(8, tensor) + PLUGINS[0] for tensor in tensors)]
    assert_paths_agree([field(5, field(1, field(1, b"a") + value)) for value in values])
    monkeypatch.delattr(_summaries, "number")
    assert events.scalars(LOGS)["value"].tolist() == [1, 2, 3]
