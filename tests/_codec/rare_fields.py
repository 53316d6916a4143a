import functools
import importlib
import sys
import tempfile
from pathlib import Path

from tfproto.codegen.__main__ import main

HERE = Path(__file__).parent


@functools.cache
def module():
    """Compile rare_fields.proto, and return its module."""
    with tempfile.TemporaryDirectory() as folder:
        assert main([str(HERE / "rare_fields.proto"), "-I", str(HERE), "--out", folder]) == 0
        sys.path.append(folder)
        try:
            return importlib.import_module("rare_fields_pb2")
        finally:
            sys.path.remove(folder)
