"""The command `python -m tfproto.codegen`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tfproto.codegen import BuildError, _copies, _inputs, _modules
from tfproto.errors import require_extra


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tfproto.codegen",
        description="Compile your own schemas, which may import TensorFlow's, into modules and type stubs.",
    )
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a .proto file, a binary descriptor set, a _pb2.py module,"
        " a folder of .proto files or else of _pb2.py modules, or a pattern",
    )
    parser.add_argument(
        "-I",
        "--proto_path",
        action="append",
        metavar="DIR",
        help="a folder that imports are relative to; may be repeated (default: the current folder)",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write the modules")
    parser.add_argument(
        "--package", default="", metavar="NAME", help="the Python package of the modules, such as myapp.gen"
    )
    options = parser.parse_intermixed_args(arguments)
    try:
        require_extra("codegen", "grpc_tools")
        # Every fault in the schemas is found before the first file is written.
        inputs = _inputs.find(options.files, options.proto_path or [], options.out)
        compiled = _modules.compile_inputs(inputs)
        texts = _modules.generate(compiled, inputs.wanted, options.out, options.package)
        for note in _copies.notes(inputs, compiled):
            print(f"note: {note}", file=sys.stderr)
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
    except (BuildError, ImportError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
