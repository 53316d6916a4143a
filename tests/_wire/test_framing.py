"""Splitting many frames at once agrees with decoding one prefix at a time."""

from hypothesis import given
from hypothesis import strategies as st

from tfproto import DecodeError
from tfproto._wire import _framing, _varint

FRAMES = [
    b"\x00",
    b"\x03abc",
    b"\x83\x01" + b"x" * 131,
    b"\x7f" + bytes(127),
    b"\x80\x80\x01" + bytes(1 << 14),
]
PADDED = [b"\x80" * size + b"\x00" for size in (1, 4, 5, 8, 9, 10)]
HUGE = [b"\x80" * 9 + b"\x02", b"\xff" * 8 + b"\x7f", b"\xff" * 9 + b"\x01"]
STREAMS = st.lists(st.sampled_from(FRAMES * 3 + PADDED + HUGE) | st.binary(max_size=3)).map(b"".join)


@given(STREAMS, st.sampled_from([0, 2, 3, 127, 130, 131, 2**31 - 1, 2**70, float("inf")]))
def test_split_takes_the_whole_frames_that_are_within_the_limit(data, max_size):
    payloads, listing, position = [], b"", 0
    while True:
        try:
            size, start = _varint.decode(data, position)
        except DecodeError:
            break
        if size > max_size or start + size > len(data):
            break
        listing += b"\x0a" + data[position : start + size]
        position = start + size
        payloads.append(data[start:position])
    assert _framing._split(data, max_size, False) == (payloads, len(payloads), position)
    assert _framing._split(data, max_size, True) == ([listing], len(payloads), position)
