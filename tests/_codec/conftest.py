import importlib
import sys
from pathlib import Path

import pytest

from tfproto.codegen.__main__ import main

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def kinds(tmp_path_factory):
    """The module of every_kind.proto."""
    folder = str(tmp_path_factory.mktemp("kinds"))
    assert main([str(HERE / "every_kind.proto"), "-I", str(HERE), "--out", folder]) == 0
    sys.path.append(folder)
    yield importlib.import_module("every_kind_pb2")
    sys.path.remove(folder)
