"""JSON Lines as a source and a target of the command, and so of `files`."""

import codecs
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import json_format

import tfproto
from tfproto import Event, Example, OpDef, SequenceExample
from tfproto.formats import examples, files, records

EXAMPLES = "records/examples.tfrecord"
OPS = b'{"name": "A"}\n{"name": "B"}\n'


def parsed_by_protobuf(data, cls):
    return [json_format.Parse(line, cls()) for line in data.splitlines()]


def piped(line, data):
    done = subprocess.run([sys.executable, "-m", "tfproto", *line.split()], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("name", "expand"), [("a.jsonl", bytes), ("a.NDJSON", bytes), ("a.jsonl.gz", gzip.decompress)]
)
def test_records_convert_both_ways(command, name, expand):
    expected = list(records.read(EXAMPLES, Example))
    assert f"wrote 3 messages to {name} (jsonl)" in command(f"convert {EXAMPLES} {name}")
    assert parsed_by_protobuf(expand(Path(name).read_bytes()), Example) == expected
    command(f"convert {name} back")
    assert list(records.read("back", Example)) == expected


def test_a_delimited_stream_converts_both_ways(command):
    expected = list(tfproto.read_delimited("streams/OpDef.bin", OpDef))
    command("convert streams/OpDef.bin ops.txt --to jsonl --type OpDef")
    assert parsed_by_protobuf(Path("ops.txt").read_bytes(), OpDef) == expected
    command("convert ops.txt back.delimited --type OpDef")
    assert list(tfproto.read_delimited("back.delimited", OpDef)) == expected


def test_a_log_converts_both_ways(command):
    expected = list(files.read("events/tf1"))
    command("convert events/tf1 log.jsonl")
    assert parsed_by_protobuf(Path("log.jsonl").read_bytes(), Event) == expected
    command("convert log.jsonl again/events.out.tfevents.1.host")
    assert command("cat again --csv") == command("cat events/tf1 --csv")


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out", "out.txt"])
@pytest.mark.parametrize(
    ("source", "flags"), [(EXAMPLES, ""), ("events/tf1", ""), ("streams/OpDef.bin", "--type OpDef")]
)
def test_the_output_of_cat_reads_back_under_any_name(command, source, flags, name):
    printed = command(f"cat {source} --json {flags}")
    Path(name).write_bytes(codecs.BOM_UTF8 + printed.replace("\n", "\r\n").encode())
    message = flags.removeprefix("--type ") or None
    read_back, original = (list(files.read(files.identify(path, message=message))) for path in (name, source))
    assert read_back == original
    assert command(f"cat {name} {flags}").count("\n# ") == printed.count("\n") - 1


@pytest.mark.parametrize("count", [0, 1, 2])
@pytest.mark.parametrize("name", ["a", "a.jsonl"])
def test_a_file_of_few_lines_converts_to_as_many_records(command, count, name):
    Path(name).write_bytes(b'{"name": "A"}\n' * count)
    command(f"convert {name} a.tfrecord --type OpDef")
    assert list(records.read("a.tfrecord", OpDef)) == [OpDef(name="A")] * count


def test_one_message_in_json_is_not_taken_for_json_lines(command):
    Path("one").write_text('{"name": "A"}\n')
    Path("spread").write_text('{"attr": [{"name": "a"}\n,\n{"name": "b"}]}\n')
    assert [files.identify(name, message=OpDef).kind for name in ("one", "spread")] == ["message"] * 2


@pytest.mark.parametrize(("flags", "pack"), [("", bytes), ("--as jsonl --type Example", gzip.compress)])
def test_standard_input_and_output(command, flags, pack):
    lines = command(f"cat {EXAMPLES} --json").encode()
    written = piped(f"convert - - --to jsonl {flags}", pack(lines))
    assert parsed_by_protobuf(written, Example) == list(records.read(EXAMPLES, Example))


@pytest.mark.parametrize("name", ["a.jsonl", "a", "a.gz"])
@pytest.mark.parametrize(
    "message",
    [
        examples.from_dict({"image": bytes(range(256)) * 400}),
        SequenceExample(context={"feature": {"a": {}}}),
        tfproto.ExampleListWithContext(context={"features": {}}),
        Event(wall_time=1, file_version="brain.Event:2"),
    ],
    ids=lambda message: type(message).__name__,
)
@pytest.mark.parametrize("count", [1, 2])
def test_the_classes_of_records_and_logs_are_told(tmp_path, message, name, count):
    tfproto.write_jsonl(tmp_path / name, [message] * count)
    found = files.identify(tmp_path / name)
    assert (found.kind, found.message) == ("jsonl", type(message))


@pytest.mark.parametrize("line", ["cat ops.jsonl", "convert ops.jsonl out.tfrecord", "convert raw out.jsonl"])
def test_a_class_that_cannot_be_told_is_asked_for(command, line):
    Path("ops.jsonl").write_bytes(OPS)
    records.write("raw", [OpDef(name="A")])
    assert "pass --type to name it" in command(line, status=2)
    assert not list(Path().glob("out.*"))
    command(f"{line} --type OpDef")


def test_show_and_verify_describe_examples(command):
    command(f"convert {EXAMPLES} a.jsonl")
    shown = " ".join(command("show a.jsonl").split())
    assert "JSON Lines, 3 lines of tensorflow.Example" in shown and "scores float32 0 to 2 3" in shown
    assert json.loads(command("show a.jsonl --json"))["bytes"] == Path("a.jsonl").stat().st_size
    assert "a.jsonl: ok" in command("verify a.jsonl")
    tfproto.write_jsonl("a.jsonl", [examples.from_dict({"x": float("nan")})], append=True)
    assert "'x'" in command("verify a.jsonl --finite", status=1)


def test_lines_of_no_known_class_are_counted_and_checked_as_json(command):
    Path("metrics.jsonl").write_text('{"step": 1}\n\n{"step": 2, "loss": 0.5}\n')
    assert command("show metrics.jsonl") == "metrics.jsonl: JSON Lines, 2 lines, 38 bytes\n"
    assert "ok" in command("verify metrics.jsonl")
    Path("metrics.jsonl").write_text('{"step": 1}\n\n{"step": 2, "lo')
    assert "line 3, column 13" in command("verify metrics.jsonl", status=1)


@pytest.mark.parametrize("line", ["verify a.jsonl", "show a.jsonl", "convert a.jsonl out.tfrecord"])
def test_a_damaged_line_is_named(command, line):
    Path("a.jsonl").write_text('{"features": {}}\n{"features": 1}\n{"features": {}}\n')
    assert "line 2, column 14" in command(line, status=1)
    assert not Path("out.tfrecord").exists()


def test_verify_lists_every_damaged_line(command):
    Path("a.jsonl").write_text('{"features": {}}\n{"features": 1}\n{"features": {}}\n{"feat')
    assert [fault.index for fault in files.verify("a.jsonl").faults] == [1, 3]
    Path("a.jsonl").write_text("oops\n" * 25)
    faults = files.verify("a.jsonl").faults
    assert (len(faults), faults[-1].reason) == (11, "25 lines in all do not parse")


def test_fields_that_the_schema_lacks_are_never_dropped_silently(command):
    records.write("newer", [b"\n\x01A\xf8\x07\x05"] * 3)
    assert "--no-strict" in command("convert newer a.jsonl --type OpDef", status=2)
    assert not Path("a.jsonl").exists()
    assert command("convert newer a.jsonl --type OpDef --no-strict").count("OpDef.127") == 1
    assert Path("a.jsonl").read_bytes() == b'{"name": "A"}\n' * 3

    Path("b.jsonl").write_text('{"name": "A", "newer": 1}\n')
    assert "--ignore-unknown" in command("cat b.jsonl --type OpDef", status=1)
    assert 'name: "A"' in command("cat b.jsonl --type OpDef --ignore-unknown")


def test_an_export_does_not_change_what_its_folder_is(command):
    examples.write("data/train", {"x": [1, 2]}, shards=2)
    command("convert data data/train.jsonl")
    assert files.identify("data").kind == "records"
    assert "skipped data/train.jsonl (JSON Lines" in command("verify data")


def test_the_reader_of_records_names_read_jsonl(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(OPS)
    with pytest.raises(tfproto.DecodeError, match=r"tfproto\.read_jsonl"):
        list(records.read(tmp_path / "a.jsonl"))


@pytest.mark.parametrize("verb", ["show", "cat", "verify"])
@pytest.mark.parametrize(
    ("data", "words"),
    [(OPS.decode().encode("utf-16"), "save it as UTF-8"), (b"a,b\n", "not valid JSON at line 1")],
)
def test_the_name_alone_does_not_make_a_file_sound(command, verb, data, words):
    Path("a.jsonl").write_bytes(data)
    assert words in command(f"{verb} a.jsonl", status=1)


def test_a_pattern_of_json_lines_says_to_name_the_files(command):
    Path("a.jsonl").write_bytes(OPS)
    assert "only if the file itself is named" in command("cat *.jsonl", status=2)
