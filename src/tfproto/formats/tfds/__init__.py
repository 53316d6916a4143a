"""Read prepared TensorFlow Datasets, RLDS among them. Decoding images needs the extra `tfds`."""

from tfproto import _moved
from tfproto.formats.tfds._dataset import Dataset, open
from tfproto.formats.tfds._features import Feature
from tfproto.formats.tfds._folder import Info, info

__all__ = ["Dataset", "Feature", "Info", "info", "open"]
_moved.publish(globals())
