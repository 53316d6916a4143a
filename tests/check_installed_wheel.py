"""Check that the installed tfproto runs its compiled code. cibuildwheel and `tox -e wheel` run this on each wheel."""

import importlib
import tempfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import tfproto
from tfproto import formats
from tfproto.formats import examples, records

package = Path(tfproto.__file__).parent
assert not package.is_relative_to(Path(__file__).resolve().parents[1] / "src"), (
    "this is the checkout's tfproto"
)
assert formats.compiled, "the compiled code is missing or out of date"
for source in [*package.rglob("*.pyx"), *package.rglob("*.pxd")]:
    module = importlib.import_module(".".join(source.relative_to(package.parent).with_suffix("").parts))
    assert module.__file__.endswith(tuple(EXTENSION_SUFFIXES)), f"{module.__name__} is not compiled"

op = tfproto.OpDef.from_text('name: "Add"')
assert tfproto.OpDef.from_json(op.to_json()).to_bytes() == b"\x0a\x03Add"
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "a.tfrecord")
    with records.Writer(path) as writer:
        writer.write(examples.from_dict({"label": 3}))
    assert examples.parse(list(records.read(path)), {"label": examples.Fixed("int64")})["label"].tolist() == [
        3
    ]
print(f"{package} runs its compiled code.")
