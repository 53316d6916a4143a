"""Reading and writing JSON Lines. The expected lines are those of protobuf's own json_format."""

import codecs
import gzip
import io
import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st

import tfproto
from tests._facade.test_delimited import Trickle
from tests._facade.test_delimited_resuming import Script
from tests._facade.test_delimited_writing import KILLED_APPEND, KILLS, OLD
from tfproto import DecodeError, LimitError, OpDef, TruncatedError, read_jsonl, write_jsonl
from tfproto.errors import UsageError

OPS = [
    OpDef(name="Add", input_arg=[{"name": "x", "type": "DT_FLOAT"}]),
    OpDef(),
    OpDef(name="é\u2028😀", summary="two\nlines\r"),
]
LINES = b"".join(json_format.MessageToJson(op, indent=None).encode() + b"\n" for op in OPS)
A, B = b'{"name": "A"}', b'{"name": "B"}'
UNKNOWN_FIELD = b"\xf8\x07\x05"


def names(source, **options):
    return [op.name for op in read_jsonl(source, OpDef, **options)]


class OnlyRead:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO, Trickle, OnlyRead])
def test_bytes_and_streams_are_read(wrap, pack):
    assert list(read_jsonl(wrap(pack(LINES)), OpDef)) == OPS


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_path_is_read_by_its_content_whatever_its_name(tmp_path, pack):
    (path := tmp_path / "ops").write_bytes(pack(LINES))
    assert list(read_jsonl(path, OpDef)) == list(read_jsonl(str(path), OpDef)) == OPS
    with path.open("rb") as file:
        assert list(read_jsonl(file, OpDef)) == OPS
        assert not file.closed


@pytest.mark.parametrize("url", ["memory://lines/ops.jsonl", "memory://lines/ops.ndjson.gz"])
def test_a_url_is_written_and_read(url):
    assert write_jsonl(url, OPS) == 3
    assert list(read_jsonl(url, OpDef)) == OPS


def test_a_missing_file_is_refused_at_the_call(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_jsonl(tmp_path / "absent.jsonl", OpDef)


def test_text_streams_are_refused():
    with pytest.raises(TypeError, match="binary"):
        names(io.StringIO(A.decode()))
    with pytest.raises(TypeError, match="binary"):
        write_jsonl(io.StringIO(), OPS)


@pytest.mark.parametrize("wrap", [bytes, Trickle, gzip.compress, lambda data: Trickle(gzip.compress(data))])
@pytest.mark.parametrize(
    "data",
    [
        A + b"\n" + B,
        A + b"\r\n" + B + b"\r\n",
        A + b"\r\n" + B + b"\r",
        b"\n \t\n" + A + b"\n\r\n\n  " + B + b" \n\n ",
        codecs.BOM_UTF8 + A + b"\r\n" + B,
        codecs.BOM_UTF8 + b"\r\n" + A + b"\n" + B,
        codecs.BOM_UTF8 + A + b"\n" + codecs.BOM_UTF8 + B + b"\n",
    ],
    ids=["no last break", "CRLF", "last CR", "blank lines", "BOM", "BOM alone", "two files with BOMs"],
)
def test_files_as_editors_save_them_read_alike(data, wrap):
    assert names(wrap(data)) == ["A", "B"]


@pytest.mark.parametrize("data", [b"", b"\n\n", codecs.BOM_UTF8, gzip.compress(b"", mtime=0)])
def test_a_file_without_lines_has_no_messages(data):
    assert names(data) == []


def test_unescaped_unicode_separators_do_not_end_a_line():
    assert names('{"name": "a\u2028b\x85c"}\n'.encode()) == ["a\u2028b\x85c"]


def test_a_line_may_span_members_of_gzip():
    assert names(gzip.compress(A[:5]) + gzip.compress(A[5:] + b"\n" + B)) == ["A", "B"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text()), st.integers(1, 40), st.sampled_from([bytes, gzip.compress]))
def test_what_is_written_is_json_and_reads_back_in_pieces_of_any_size(texts, step, pack):
    target = Trickle(step=step)
    assert write_jsonl(target, [OpDef(name=text) for text in texts]) == len(texts)
    data = target.inner.getvalue()
    assert [json.loads(line).get("name", "") for line in data.splitlines()] == texts
    assert names(Trickle(pack(data), step)) == texts


@pytest.mark.parametrize("wrap", [io.BytesIO, Trickle, gzip.compress])
@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b'{"name": 5}', "line 4, column 10, name"),
        (b'{"nmae": "x"}', "line 4, column 2"),
        (b'{"name": "x', "line 4, column"),
        (b'{"name": "\xff"}', "not UTF-8 text at line 4, column 11"),
        (A + B, "line 4, column 14"),
    ],
)
def test_an_error_gives_its_line_and_keeps_being_raised(bad, words, wrap):
    reader = read_jsonl(wrap(b"\n" + A + b"\r\n\n" + bad + b"\n" + B), OpDef)
    assert next(reader).name == "A"
    for _ in range(2):
        with pytest.raises(DecodeError, match=words) as caught:
            next(reader)
        assert (caught.value.index, caught.value.offset) == (1, 17)


def test_an_error_far_into_a_file_names_the_file_and_the_line(tmp_path):
    (path := tmp_path / "ops.jsonl").write_bytes((A + b"\n") * 10_000 + b'{"name"')
    with pytest.raises(DecodeError, match="line 10001,") as caught:
        names(path)
    assert (caught.value.path, caught.value.index, caught.value.offset) == (str(path), 10_000, 140_000)


def test_utf16_is_named_as_the_cause():
    with pytest.raises(DecodeError, match="save it as UTF-8"):
        names(LINES.decode().encode("utf-16"))


@pytest.mark.parametrize("wrap", [bytes, Trickle])
def test_on_error_is_told_of_each_bad_line_and_reading_goes_on(wrap):
    errors = []
    assert names(wrap(b"oops\n" + A + b"\n[]\n" + B + b"\n{"), on_error=errors.append) == ["A", "B"]
    assert [(error.index, error.offset) for error in errors] == [(0, 0), (2, 19), (4, 36)]
    assert [error.end for error in errors[:2]] == [5, 22]
    assert all(f"line {number}," in str(error) for number, error in zip((1, 3, 5), errors, strict=True))


def test_unknown_fields_are_skipped_only_on_request():
    data = b'{"name": "A", "newer": [1, {}]}'
    with pytest.raises(DecodeError, match="ignore_unknown=True"):
        names(data)
    assert names(data, ignore_unknown=True) == ["A"]


@pytest.mark.parametrize("wrap", [bytes, Trickle, gzip.compress])
@pytest.mark.parametrize("ending", [b"", b"\n", b"\n" + B + b"\n"])
def test_max_size_limits_each_line(wrap, ending):
    data = A + b"\n" + b'{"name": "AB"}' + ending
    assert names(wrap(data), max_size=len(A) + 1)[:2] == ["A", "AB"]
    reader = read_jsonl(wrap(data), OpDef, max_size=len(A), on_error=pytest.fail)
    assert next(reader).name == "A"
    with pytest.raises(LimitError, match=r"line 2: .* limit of 13; pass max_size=") as caught:
        next(reader)
    assert (caught.value.index, caught.value.offset) == (1, 14)


def test_a_line_past_the_limit_is_not_read_to_its_end():
    source = io.BytesIO(b"x" * 10_000_000)
    with pytest.raises(LimitError):
        names(source, max_size=100)
    assert source.tell() <= 1 << 20


def test_cut_gzip_is_an_error_and_not_a_short_file():
    with pytest.raises(TruncatedError):
        names(gzip.compress(LINES)[:-4])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_reading_goes_on_after_a_timeout_at_any_byte(pack):
    data = pack(LINES)
    for cut in range(len(data) + 1):
        reader, received = read_jsonl(Script(data[:cut], TimeoutError(), data[cut:]), OpDef), []
        with pytest.raises(TimeoutError):
            received.extend(reader)
        assert [*received, *reader] == OPS


def test_a_broken_connection_never_passes_for_the_end():
    reader = read_jsonl(Script(A + b"\n" + B, ConnectionResetError()), OpDef)
    assert next(reader).name == "A"
    for _ in range(2):
        with pytest.raises(ConnectionResetError):
            next(reader)


def test_a_socket_gives_each_message_as_it_arrives():
    near, far = socket.socketpair()
    with near, far:
        far.settimeout(0.01)
        reader = read_jsonl(far, OpDef)
        write_jsonl(near, OPS[:1])
        near.sendall(A[:5])
        assert next(reader) == OPS[0]
        with pytest.raises(TimeoutError):
            next(reader)
        near.sendall(A[5:])
        near.shutdown(socket.SHUT_WR)
        assert [op.name for op in reader] == ["A"]


@pytest.mark.parametrize(
    ("name", "expand"), [("a.jsonl", bytes), ("a", bytes), ("a.ndjson.gz", gzip.decompress)]
)
def test_the_lines_are_those_of_protobuf(tmp_path, name, expand):
    assert write_jsonl(tmp_path / name, [OPS[0].to_builder(), *OPS[1:]]) == 3
    assert expand((tmp_path / name).read_bytes()) == LINES


def test_the_options_of_to_json_apply():
    write_jsonl(stream := io.BytesIO(), OPS[:1], proto_names=True, enums_as_ints=True, defaults=True)
    written = json.loads(stream.getvalue())
    assert (written["input_arg"][0]["type"], written["output_arg"]) == (1, [])
    assert list(read_jsonl(stream.getvalue(), OpDef)) == OPS[:1]


def test_unknown_fields_are_left_out_only_on_request():
    newer = [OPS[1], OpDef.parse_from(b"\n\x01A" + UNKNOWN_FIELD)]
    with pytest.raises(UsageError, match="ignore_unknown=True") as caught:
        write_jsonl(io.BytesIO(), newer)
    assert caught.value.index == 1
    write_jsonl(stream := io.BytesIO(), newer, ignore_unknown=True)
    assert stream.getvalue() == b"{}\n" + A + b"\n"


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize("old", [None, LINES, A], ids=["no file", "sound", "no last break"])
@pytest.mark.parametrize(
    ("bad", "error"), [("text", TypeError), (OpDef.parse_from(UNKNOWN_FIELD), UsageError)]
)
def test_a_failed_write_leaves_what_was_there(tmp_path, old, append, bad, error):
    path = tmp_path / "ops.jsonl"
    if old:
        path.write_bytes(old)
    with pytest.raises(error):
        write_jsonl(path, [*OPS, bad], append=append)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == ([old] if old else [])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.json", "tfproto.save"),
        ("a.pb", "tfproto.save"),
        ("a.tfrecord", "records.write"),
        ("a.delimited", "write_delimited"),
        ("a.csv", "ends in .jsonl"),
        ("a.jsonl.zst", "end the name in .gz"),
    ],
)
def test_a_name_of_another_format_is_refused(tmp_path, name, words):
    with pytest.raises(UsageError, match=words):
        write_jsonl(tmp_path / name, OPS)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["ops.jsonl", "ops.json", "ops", "ops.pb"])
@pytest.mark.parametrize(
    "data", [LINES, gzip.compress(LINES, mtime=0), codecs.BOM_UTF8 + A + b"\r\n\r\n" + B]
)
def test_the_readers_of_other_formats_name_read_jsonl(tmp_path, name, data):
    (path := tmp_path / name).write_bytes(data)
    with pytest.raises(DecodeError, match=r"tfproto\.read_jsonl"):
        tfproto.load(path, OpDef)
    with pytest.raises(DecodeError, match=r"tfproto\.read_jsonl"):
        list(tfproto.read_delimited(path, OpDef))


def test_a_tfrecord_file_is_named_as_such():
    empty_record = bytes(8) + b"\x29\x03\x98\x07\xd8\xea\x82\xa2"
    with pytest.raises(DecodeError, match=r"records\.read"):
        names(empty_record)


@pytest.mark.parametrize(("name", "expand"), [("ops.jsonl", bytes), ("ops.jsonl.gz", gzip.decompress)])
def test_append_makes_a_file_and_adds_to_it(tmp_path, name, expand):
    path = tmp_path / "new" / name
    assert [write_jsonl(path, ops, append=True) for ops in ([], OPS[:1], [], OPS[1:])] == [0, 1, 0, 2]
    assert (expand(path.read_bytes()), os.listdir(path.parent)) == (LINES, [name])


@pytest.mark.parametrize(("pack", "expand"), [(bytes, bytes), (gzip.compress, gzip.decompress)])
@pytest.mark.parametrize(
    "old",
    [A, A + b"\n" + B, codecs.BOM_UTF8 + A + b"\r", A + b"\n ", b'{"name": "%s"}' % (b"x" * 200_000)],
    ids=len,
)
def test_append_adds_the_line_break_that_a_sound_file_lacks(tmp_path, old, pack, expand):
    (path := tmp_path / "ops.jsonl").write_bytes(pack(old))
    write_jsonl(path, OPS, append=True)
    write_jsonl(path, OPS, append=True)
    assert expand(path.read_bytes()) == old + b"\n" + LINES * 2


def test_append_notices_that_another_writer_left_no_line_break(tmp_path):
    write_jsonl(path := tmp_path / "ops.jsonl", OPS)
    write_jsonl(path, OPS, append=True)
    with path.open("ab") as file:
        file.write(A)
    write_jsonl(path, OPS, append=True)
    assert path.read_bytes() == LINES * 2 + A + b"\n" + LINES


@pytest.mark.parametrize(
    "old", [A[:-1], LINES + b'{"a": {}', gzip.compress(A[:-1]), gzip.compress(LINES)[:-1]], ids=len
)
def test_append_refuses_a_cut_file_before_it_takes_a_message(tmp_path, old):
    (path := tmp_path / "ops.jsonl").write_bytes(old)
    messages = iter(OPS)
    with pytest.raises(TruncatedError) as caught:
        write_jsonl(path, messages, append=True)
    assert (caught.value.path, path.read_bytes(), list(messages)) == (str(path), old, OPS)


@pytest.mark.parametrize("name", ["ops", "ops.gz"])
def test_append_refuses_a_binary_file_that_happens_to_end_in_a_line_break(tmp_path, name):
    tfproto.write_delimited(path := tmp_path / name, [OpDef(name="A\n")])
    old = path.read_bytes()
    with pytest.raises(DecodeError, match="not JSON Lines"):
        write_jsonl(path, OPS, append=True)
    assert path.read_bytes() == old


@KILLS
@pytest.mark.parametrize(("name", "pack"), [("ops.jsonl", bytes), ("ops.jsonl.gz", gzip.compress)])
@pytest.mark.parametrize("ending", [b"\n", b""])
def test_the_next_append_rolls_back_one_that_was_killed(tmp_path, name, pack, ending):
    (path := tmp_path / name).write_bytes(pack(OLD[0].to_json(indent=None).encode() + ending))
    limit = path.stat().st_size + 5000
    program = KILLED_APPEND.replace("write_delimited", "write_jsonl")
    killed = subprocess.run([sys.executable, "-B", "-c", program, path, str(limit)], check=False)
    assert (killed.returncode, path.stat().st_size) == (-signal.SIGXFSZ, limit)
    write_jsonl(path, OPS, append=True)
    assert (list(read_jsonl(path, OpDef)), os.listdir(tmp_path)) == (OLD + OPS, [name])
