"""Read and write TFRecord files: plain, GZIP, ZLIB or SNAPPY. Both checksums of every record are checked.

>>> from tfproto.formats import records
>>> records.write("memory://demo/a.tfrecord", [b"one", b"two"], compression="GZIP")
2
>>> list(records.read("memory://demo/*.tfrecord"))
[b'one', b'two']
"""

from tfproto import _moved
from tfproto.formats._finding._shards import Part
from tfproto.formats.records._indexed import RecordFiles, open, split
from tfproto.formats.records._reader import read
from tfproto.formats.records._writer import Writer, write

__all__ = ["Part", "RecordFiles", "Writer", "open", "read", "split", "write"]
_moved.publish(globals())
