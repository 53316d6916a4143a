"""Read and write prepared TensorFlow Datasets, RLDS among them. Coding images needs the extra `tfds`."""

from tfproto import _moved
from tfproto.formats.tfds._arrow import read_arrow
from tfproto.formats.tfds._constructors import class_label, image, sequence, steps, tensor, text
from tfproto.formats.tfds._dataset import Dataset, open
from tfproto.formats.tfds._features import Feature
from tfproto.formats.tfds._info import Info, info
from tfproto.formats.tfds._steps import Columns, Steps
from tfproto.formats.tfds._writing import write

__all__ = [
    "Columns",
    "Dataset",
    "Feature",
    "Info",
    "Steps",
    "class_label",
    "image",
    "info",
    "open",
    "read_arrow",
    "sequence",
    "steps",
    "tensor",
    "text",
    "write",
]
_moved.publish(globals())
