"""Build TensorFlow messages, stream them to a file, and read them back."""

import tempfile
from pathlib import Path

from tfproto import DT_FLOAT, BundleHeaderProto, OpDef, VersionDef, read_delimited, write_delimited

header = (
    BundleHeaderProto.new_builder()
    .set_num_shards(2)
    .set_endianness(BundleHeaderProto.BIG)
    .set_version(VersionDef.new_builder().set_producer(1))
    .build()
)
print(header.to_text())

relu = OpDef.new_builder().set_name("Relu")
relu.add_input_arg_builder().set_name("features").set_type(DT_FLOAT)
ops = [relu.build(), OpDef(name="NoOp")]

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "ops.bin")
    print(f"Wrote {write_delimited(path, ops)} messages in {path.stat().st_size} bytes:")
    for op in read_delimited(path, OpDef):
        print(op.to_json(indent=None))
