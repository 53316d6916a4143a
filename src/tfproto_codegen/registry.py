"""Refresh the op signatures that tfproto.formats.ops ships, from an installed TensorFlow."""

import argparse
import importlib
from pathlib import Path

from tfproto.codegen import BuildError
from tfproto_codegen.lock import Lock

_OUTPUT = "src/tfproto/formats/ops/registry.binpb"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Refresh the op registry from the installed TensorFlow."


def run(root: Path, arguments: argparse.Namespace) -> str:
    return f"Wrote the signatures of {refresh(root)} ops."


def refresh(root: Path) -> int:
    """Write the registry, and return how many ops it has."""
    pinned = Lock.read(root / "protos").sources["tensorflow"]
    remedy = f"pip install {pinned['distribution']}=={pinned['version']}"
    try:
        tensorflow = importlib.import_module("tensorflow")
    except ImportError:
        raise BuildError(f"op signatures exist only in TensorFlow's binary: {remedy}") from None
    if tensorflow.__version__ != pinned["version"]:
        raise BuildError(f"TensorFlow {tensorflow.__version__} is not the pinned release: {remedy}")

    session = importlib.import_module("tensorflow.python.client.pywrap_tf_session")
    op_def = importlib.import_module("tensorflow.core.framework.op_def_pb2")
    op_list = op_def.OpList.FromString(session.TF_GetBuffer(session.TF_GetAllOpList()))
    op_list.op.sort(key=lambda op: op.name)
    for op in op_list.op:
        op.ClearField("summary")
        for part in (op, *op.input_arg, *op.output_arg, *op.attr):
            part.ClearField("description")
    (root / _OUTPUT).write_bytes(op_list.SerializeToString(deterministic=True))
    return len(op_list.op)
