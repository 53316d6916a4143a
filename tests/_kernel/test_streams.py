"""The kernel frames a delimited stream as its plain twin does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfproto import DecodeError, OpDef, _kernel, read_delimited, read_delimited_batches
from tfproto._wire import _framing

pytestmark = pytest.mark.skipif(not _kernel.loops, reason="the kernel is not in use")

FRAMES = [
    b"\x00",
    b"\x03\x0a\x01A",
    b"\x02\x0a\x05",
    b"\x83\x01\x0a\x80\x01" + b"x" * 128,
    b"\x7f" + bytes(127),
]
PADDED = [b"\x80" * size + b"\x00" for size in (1, 4, 5, 8, 9, 10)]
HUGE = [b"\x80" * 9 + b"\x02", b"\xff" * 8 + b"\x7f", b"\xff" * 9 + b"\x01"]
STREAMS = st.lists(st.sampled_from(FRAMES * 3 + PADDED + HUGE) | st.binary(max_size=3)).map(b"".join)


def outcome(data, max_size):
    seen = []
    for tagged in (False, True):
        pieces, count, end = _framing._split(data, max_size, tagged)
        seen += [b"".join(pieces) if tagged else pieces, count, end]
    for read, keep in (read_delimited, seen.append), (read_delimited_batches, seen.extend):
        try:
            for item in read(data, OpDef, max_size=max_size, on_error=lambda error: seen.append(str(error))):
                keep(item)
        except DecodeError as error:
            seen.append((type(error), str(error)))
    return seen


@given(STREAMS, st.sampled_from([0, 2, 3, 127, 130, 131, 2**31 - 1, 2**70, float("inf")]))
def test_both_paths_agree(data, max_size):
    compiled = outcome(data, max_size)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_kernel, "loops", None)
        assert outcome(data, max_size) == compiled


def test_the_kernel_takes_usual_frames_itself():
    data = b"".join(FRAMES)
    assert _kernel.loops.stream_pieces(data, 131, True) == ([b"\x0a".join([b"", *FRAMES])], 5, len(data))
