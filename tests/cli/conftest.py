import shutil

import pytest

from tests import corpus
from tfproto import cli


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run the command in a copy of the fixtures, and return its output, or for an error its one line."""
    monkeypatch.chdir(shutil.copytree(corpus.FIXTURES, tmp_path / "files"))

    def run(line, *more, status=0):
        assert cli.run([*line.split(), *more]) == status, capsys.readouterr()
        run.out, run.err = capsys.readouterr()
        return run.out or run.err

    return run
