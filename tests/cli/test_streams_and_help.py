"""`-` is the process's own standard streams, and the help comes without the formats."""

import io
import socket
import subprocess
import sys

import pytest

from tests.programs import run
from tfproto import cli
from tfproto.cli import _options
from tfproto.formats import examples, files, records


def test_the_help_lists_the_kinds_and_targets_that_there_are():
    assert list(_options.KINDS) == list(files.Kind)
    assert list(_options.TARGETS) == files.targets()


def test_the_help_imports_neither_numpy_nor_a_format():
    program = """
import sys
from tfproto import cli
assert cli.run(["--help"]) == cli.run(["convert", "--help"]) == 0
assert not {"numpy", "tfproto.formats"} & sys.modules.keys()
"""
    assert "safetensors" in run("-c", program).stdout


@pytest.fixture
def stored():
    stream = io.BytesIO()
    records.write(stream, [examples.from_dict({"n": n}) for n in range(3)])
    return stream.getvalue()


@pytest.mark.parametrize("options", [[], ["--as", "records"]])
def test_a_dash_is_sys_stdin_and_sys_stdout(stored, options, monkeypatch, capsysbinary):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stored)))
    assert cli.run(["convert", "-", "-", "--to", "tfrecord", *options]) == 0
    assert capsysbinary.readouterr().out == stored
    assert not sys.stdin.closed


def test_standard_input_may_be_a_socket_which_no_path_opens(stored):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(stored)
        ours.shutdown(socket.SHUT_WR)
        command = [sys.executable, "-m", "tfproto", "verify", "-"]
        result = subprocess.run(command, stdin=theirs, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "-: ok, 1 file checked\n")
