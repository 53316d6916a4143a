"""Names and limits that more than one format needs."""

import re
from collections.abc import Container

from tfproto._io._location import Location

MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
VARIABLES = "variables/variables"
FINGERPRINT = "fingerprint.pb"
_RESERVED = {*MODEL_FILES, FINGERPRINT, "variables", "assets", "assets.extra"}

INDEX = ".index"
DATA_SUFFIX = re.compile(r"\.data-\d{5,}-of-\d{5,}$")
V1_SHARD = re.compile(r"-(?:\d{5}|\?{5})-of-(\d{5})$")
STATE = "checkpoint"
"""The file that names a folder's current checkpoint."""
TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
V1_DTYPES = {"bool", "string", "float16", "float32", "float64", "complex64", "complex128"}
V1_DTYPES |= {"int8", "int16", "int32", "int64", "uint8", "uint16", "qint8", "quint8", "qint32"}

SNAPSHOT_METADATA = "snapshot.metadata"
SNAPSHOT_SPEC = "dataset_spec.pb"
TFDS_INFO = "dataset_info.json"

TENSOR_VARIANT = "tensorflow::Tensor"
MAX_DEPTH = 32
"""How deeply variants may nest, by default."""


def graph_file(folder: Location) -> Location | None:
    """Return the file that makes a folder a SavedModel, if it has one."""
    return next(filter(Location.is_file, (folder / name for name in MODEL_FILES)), None)


def has_index(name: str, neighbours: Container[str]) -> bool:
    """Tell whether a name is that of a checkpoint's data file, with its index beside it."""
    return bool(DATA_SUFFIX.search(name)) and DATA_SUFFIX.sub(INDEX, name) in neighbours


def node_name(tensor: str) -> str:
    """Return the node of an input such as `^a`, `a:1` or, in a function, `a:output:0`."""
    return tensor.removeprefix("^").partition(":")[0]


def model_around(place: Location) -> tuple[Location | None, str]:
    """Return the file of a SavedModel that has a path among its reserved names, and that path within the model."""
    # The file, the model's folder of variables or the way to that may be a link.
    for path in dict.fromkeys([place.absolute(), place.parent.resolved() / place.name, place.resolved()]):
        for top in (path.parent, path):
            if top.name in _RESERVED and (file := graph_file(top.parent)):
                return file, path.relative_to(top.parent)
    return None, ""
