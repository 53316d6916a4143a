import functools
import glob
import http.server
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

import tfproto
from tfproto import formats
from tfproto.formats import checkpoints, events, examples, records


@pytest.fixture
def terminal(command, monkeypatch):
    """Run the command as if its output were a terminal of 60 columns."""
    monkeypatch.setenv("COLUMNS", "60")

    def run(line, **options):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        return command(line, **options)

    return run


def test_the_version_tells_whether_the_kernel_is_in_use(command):
    assert ("compiled" in command("--version")) == formats.compiled


def test_what_a_shells_star_gives_is_taken_together(command):
    os.mkdir("out")
    Path("out/_SUCCESS").touch()
    for number in range(2):
        records.write(f"out/a-0000{number}-of-00003", [examples.from_dict({"x": 1})] * number)
    paths = sorted(glob.glob("out/*"))
    (summary,) = json.loads(command("show --json", *paths))
    assert (summary["count"], summary["type"]) == (1, "tensorflow.Example") and "_SUCCESS" in command.err
    assert command("cat --json", *paths).count("\n") == 1
    assert "missing: a-00002-of-00003" in command("verify", *paths, status=1)
    records.write("out/a-00002-of-00003", [])
    assert "out/_SUCCESS: skipped" in command("verify", *paths)
    assert len(json.loads(command("show --json", *glob.glob("checkpoints/v2_object/*")))) == 2


def test_unknown_data_that_was_named_is_never_ok(command):
    for verb in ("show", "verify"):
        assert "examples.tfrecord" in command(f"{verb} streams/OpDef.bin records/examples.tfrecord", status=2)
        assert "--type" in command.err


def test_an_unsupported_format_is_named(command):
    Path("model").write_bytes(b"\x1c\0\0\0TFL3" + bytes(30))
    for line in ("show model", "cat model", "verify model", "convert model a.npz"):
        assert command(line, status=2) == "tfproto: model: a TFLite model, which is unsupported\n"


def test_long_values_are_cut_only_on_a_terminal(command, terminal):
    example = examples.from_dict({"ids": list(range(10**12, 10**12 + 500)), "image": b"\xff" * 5000})
    records.write("data", [example])
    short = terminal("cat data")
    assert len(short) < 1500 and max(map(len, short.splitlines())) < 60 and "--all" in command.err
    shown = tfproto.Example.from_text(short).features.feature
    assert shown["ids"].int64_list.value == example.features.feature["ids"].int64_list.value[:10]
    assert shown["image"].bytes_list.value[0].strip(b"\xff") == b"..."
    assert tfproto.Example.from_text(terminal("cat data --all")) == example and not command.err
    assert tfproto.Example.from_json(terminal("cat data --json")) == example


def test_no_number_is_split_on_a_narrow_terminal(terminal):
    values = np.random.default_rng(0).random(2000)
    checkpoints.save("model", {"w": values})
    assert "..." in terminal("cat model w")
    lines = terminal("cat model w --all").splitlines()[1:]
    assert max(map(len, lines)) < 60
    assert [float(word) for word in re.findall(r"[\d.e+-]+", " ".join(lines))] == values.tolist()


@pytest.mark.parametrize("shape", [(1200,), (40, 30), (3, 2, 4, 50), (1100, 1)])
def test_a_large_tensor_is_laid_out_as_numpy_does(command, shape):
    values = np.arange(np.prod(shape)).reshape(shape) - 7
    checkpoints.save("model", {"w": values})
    assert command("cat model w").partition("\n")[2] == np.array2string(values, threshold=values.size) + "\n"


@pytest.mark.parametrize("shape", [(70_000,), (2, 70_000), (300, 300), (3, 0)])
def test_a_tensor_as_json(command, shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    checkpoints.save("model", {"w": values})
    assert json.loads(command("cat model w --json"))["values"] == values.tolist()


def test_a_billion_empty_rows_are_refused(command):
    checkpoints.save("model", {"w": np.empty((10**9, 0), "f4")})
    assert "empty lists" in command("cat model w --json", status=1) and not command.out
    assert json.loads(command("cat model w --json -n 2"))["values"] == [[], []]


def test_csv_keeps_ordinary_text(command):
    tags = ["a\u00a0b", "می\u200cکنم", "損失\u3000平均", "👩\u200d🔬"]
    with events.Writer("run/log") as writer:
        for tag in tags:
            writer.scalar(tag, 1, 1)
    checkpoints.save("run/model", {"w": 1})
    assert [line.split(",")[1] for line in command("cat run --csv").splitlines()[1:]] == tags


@pytest.mark.parametrize("error", [ValueError, KeyError, TypeError, AttributeError])
def test_our_own_bug_is_not_misuse(command, monkeypatch, error):
    def broken(*arguments, **options):
        raise error("oops")

    monkeypatch.setattr(checkpoints.Checkpoint, "__init__", broken)
    for verb in ("show", "verify"):
        command(f"{verb} checkpoints/v2_dtypes", status=70)
        assert "Traceback" in command.err and "a bug in tfproto" in command.err


def test_diff_and_finite(command):
    checkpoints.save("a", {"same": [np.nan], "changed": [1.0, 2.0], "gone": 1, "shape": [1]})
    np.savez("b.npz", same=[np.nan], changed=[1, 2.5], new=1, shape=[1, 2])
    assert [line.split()[:2] for line in command("diff a b.npz", status=1).splitlines()[1:]] == [
        ["changed", "changed"], ["gone", "removed"], ["new", "added"], ["shape", "reshaped"],
    ]  # fmt: skip
    assert json.loads(command("diff a b.npz --json", status=1))["differences"][0]["max_abs"] == 0.5
    assert "'same' is not finite" in command("verify a --finite", status=1)


def test_check_against_an_old_release(command):
    tfproto.save(tfproto.GraphDef(node=[{"name": "a", "op": "DummySeedGenerator"}]), "graph")
    assert "'DummySeedGenerator' is not registered" in command("check graph --tensorflow 2.0", status=1)
    verdict = json.loads(command("check graph --json"))
    assert (
        "2.0" not in verdict["supported"]
        and "2.15" in verdict["supported"]
        and "kernels" in verdict["not_checked"]
    )


def test_images_are_written_inside_the_folder_and_none_is_lost(command):
    tags = ["../../up", "/etc/up", "UP", "up", "up", "..", "é" * 300]
    with events.Writer("log") as writer:
        for number, tag in enumerate(tags):
            image = {"encoded_image_string": b"\x89PNG\r\n\x1a\n%d" % number}
            writer.write(tfproto.Event(summary={"value": [{"tag": tag, "image": image}]}))
    assert "wrote 7 files" in command("cat log --out deep/out")
    assert sorted(path.read_bytes()[-1:] for path in Path("deep/out").iterdir()) == [
        b"%d" % n for n in range(7)
    ]
    assert "--force" in command("cat log --out deep/out", status=2)
    command("cat log --out deep/out --force")


def test_convert_says_what_it_wrote_and_appends_to_standard_output(command):
    assert "wrote 3 records to a.tfrecord.gz (tfrecord, gzip)" in command(
        "convert records/examples.tfrecord a.tfrecord.gz"
    )
    Path("out").write_bytes(b"before")
    line = [sys.executable, "-m", "tfproto", "convert", "a.tfrecord.gz", "-", "--to", "tfrecord"]
    with open("out", "ab") as out:
        subprocess.run(line, stdout=out, check=True)
    assert Path("out").read_bytes() == b"before" + Path("records/examples.tfrecord").read_bytes()


class Ranges(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        path = Path(self.translate_path(self.path))
        data = path.read_bytes() if path.is_file() else b""
        first, last = (self.headers["Range"] or "bytes=0-")[6:].split("-")
        part = data[int(first) : int(last or len(data)) + 1]
        self.send_response(404 if not data else 206 if self.headers["Range"] else 200)
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(part)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def test_a_urls_query_is_never_shown(command):
    Path("cut").write_bytes(Path("records/examples.tfrecord").read_bytes()[:-3])
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Ranges, directory=os.getcwd())
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        for line, status in [
            ("show {}checkpoints/v2_dtypes/model{}", 0),
            ("show {}models/frozen.pb{} --json", 0),
            ("cat {}checkpoints/v2_dtypes/model.index{} nope", 2),
            ("verify {}checkpoints/v2_dtypes/model{}", 0),
            ("verify {}cut{} --json", 1),
            ("verify {}streams/OpDef.bin{}", 2),
            ("check {}models/frozen.pb{} --json", 0),
            ("show {}absent{}", 2),
        ]:
            command(
                line.format(f"http://127.0.0.1:{server.server_port}/", "?signature=secret"), status=status
            )
            assert "127.0.0.1" in command.out + command.err and "secret" not in command.out + command.err
    finally:
        server.shutdown()
        server.server_close()


def test_redirected_text_is_utf8_in_any_locale(tmp_path):
    graph = tfproto.GraphDef(node=[{"name": "Zoë", "op": "NoOp"}])
    tfproto.save(graph, tmp_path / "graph.pb")
    line = [sys.executable, "-m", "tfproto", "cat", tmp_path / "graph.pb"]
    done = subprocess.run(
        line, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert text_format.Parse(done.stdout, tfproto.GraphDef()) == graph


@pytest.mark.parametrize("last", [0x7F, 0x9F])
def test_no_control_code_in_a_message_reaches_the_output(command, last):
    op = tfproto.OpDef(name="".join(map(chr, range(last + 1))))
    tfproto.save(op, "op.pb")
    printed = command("cat op.pb --type OpDef")
    assert printed.removesuffix("\n").isprintable()
    assert text_format.Parse(printed, tfproto.OpDef()) == op
